package dbserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/migrations"
)

// A Scratch is a database of our own making.
type Scratch struct {
	// DSN names it.
	DSN string

	name, serverDSN string
	server          *Server // if it was started for this database alone
	lockTable       string  // the definition of databucket_locks, as it was migrated
}

func scratchName() string { return "databucket_scratch_" + strings.ToLower(rand.Text()) }

// NewScratch makes an empty database with a random name on the server that dsn
// names, and ignores dsn's own database. With no dsn it starts a server.
func NewScratch(ctx context.Context, dsn string) (_ *Scratch, err error) {
	s := &Scratch{name: scratchName()}
	if dsn == "" {
		if s.server, err = StartQuick(ctx); err != nil {
			return nil, err
		}
		dsn = s.server.DSN()
	}
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil || strings.ContainsAny(cfg.Net, ":/@") {
		// The driver's complaint can quote a misplaced password.
		return nil, errors.New("invalid DSN: want user:password@tcp(host:port)/")
	}
	cfg.DBName = ""
	s.serverDSN = cfg.FormatDSN()
	cfg.DBName = s.name
	s.DSN = cfg.FormatDSN()
	err = withPool(s.serverDSN, func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, "CREATE DATABASE "+s.name)
		return err
	})
	if err == nil {
		return s, nil
	}
	if s.server != nil {
		err = errors.Join(err, s.server.Stop())
	}
	return nil, fmt.Errorf("making a scratch database at %s: %w", cfg.Addr, err)
}

// NewMigrated is NewScratch with the current table.
func NewMigrated(ctx context.Context, dsn string) (*Scratch, error) {
	s, err := NewScratch(ctx, dsn)
	if err != nil {
		return nil, err
	}
	err = withPool(s.DSN, func(db *sql.DB) error {
		if err := s.takeSpare(ctx, db); err != nil {
			return err
		}
		if err := migrations.Up(ctx, db); err != nil {
			return err
		}
		s.lockTable = s.describeLockTable(ctx, db)
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, s.Drop())
	}
	return s, nil
}

// Drop removes the database, and the server if NewScratch started it.
func (s *Scratch) Drop() error {
	if s.server != nil {
		return s.server.Stop()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return withPool(s.serverDSN, func(db *sql.DB) error {
		s.leaveSpare(ctx, db)
		_, err := db.ExecContext(ctx, "DROP DATABASE "+s.name)
		return err
	})
}

func withPool(dsn string, work func(*sql.DB) error) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	return errors.Join(work(db), db.Close())
}
