package dbserver

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"sync"
)

// Filling databucket_locks takes ten times as long as the rest of a migration.
// So a process that makes many scratch databases moves that table out of each
// one that it drops, and into the next one that it makes.
var spares struct {
	sync.Mutex
	shelves map[string]*shelf // by server DSN; nil unless KeepSpares is in force
}

// A shelf is a database that has spare lock tables.
type shelf struct {
	database string
	tables   []string
	added    int
}

// KeepSpares makes NewMigrated cheap, by reusing a part of the databases that
// were dropped. The function that it returns removes what is kept.
func KeepSpares() (remove func() error) {
	spares.Lock()
	defer spares.Unlock()
	if spares.shelves != nil {
		return func() error { return nil } // the first caller removes them
	}
	spares.shelves = map[string]*shelf{}
	return func() (err error) {
		spares.Lock()
		shelves := spares.shelves
		spares.shelves = nil
		spares.Unlock()
		for serverDSN, s := range shelves {
			err = errors.Join(err, (&Scratch{name: s.database, serverDSN: serverDSN}).Drop())
		}
		return err
	}
}

// forgetSpares is for a server that has gone.
func forgetSpares(serverDSN string) {
	spares.Lock()
	defer spares.Unlock()
	delete(spares.shelves, serverDSN)
}

// takeSpare moves a spare lock table into s, if there is one.
func (s *Scratch) takeSpare(ctx context.Context, db *sql.DB) error {
	spares.Lock()
	var table string
	if from := spares.shelves[s.serverDSN]; from != nil && len(from.tables) > 0 {
		table, from.tables = from.tables[0], from.tables[1:]
	}
	spares.Unlock()
	if table == "" {
		return nil
	}
	_, err := db.ExecContext(ctx, "RENAME TABLE "+table+" TO "+s.name+".databucket_locks")
	return err
}

// leaveSpare shelves the lock table of s, unless a test has changed it. Rows
// that it has lost do not matter, since the next migration puts them back.
func (s *Scratch) leaveSpare(ctx context.Context, db *sql.DB) {
	if s.lockTable == "" || s.describeLockTable(ctx, db) != s.lockTable {
		return
	}
	var written bool
	err := db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+s.name+".databucket_locks WHERE writes > 0)").Scan(&written)
	if err != nil || written {
		return
	}
	to, table := reserveSpare(ctx, db, s.serverDSN)
	if to == nil {
		return
	}
	// The server refuses to move a table that has been given a trigger.
	if _, err := db.ExecContext(ctx, "RENAME TABLE "+s.name+".databucket_locks TO "+table); err == nil {
		spares.Lock()
		defer spares.Unlock()
		to.tables = append(to.tables, table)
	}
}

// reserveSpare returns a free name on the server's shelf, or nil if it can have no shelf.
func reserveSpare(ctx context.Context, db *sql.DB, serverDSN string) (*shelf, string) {
	spares.Lock()
	defer spares.Unlock()
	if spares.shelves == nil {
		return nil, ""
	}
	to := spares.shelves[serverDSN]
	if to == nil {
		to = &shelf{database: scratchName()}
		if _, err := db.ExecContext(ctx, "CREATE DATABASE "+to.database); err != nil {
			return nil, ""
		}
		spares.shelves[serverDSN] = to
	}
	to.added++
	return to, to.database + ".spare_" + strconv.Itoa(to.added)
}

// describeLockTable returns its definition, or "" if that cannot be read.
func (s *Scratch) describeLockTable(ctx context.Context, db *sql.DB) string {
	var name, definition string
	if db.QueryRowContext(ctx, "SHOW CREATE TABLE "+s.name+".databucket_locks").Scan(&name, &definition) != nil {
		return ""
	}
	return definition
}
