package dbserver

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
)

// A Pair is a primary and its replica, with one migrated database.
type Pair struct {
	Primary, Replica *Server
	// DSN names the database on the primary, for an account that read_only stops.
	DSN string
}

// StartPair starts two servers, and replication between them.
func StartPair(ctx context.Context) (_ *Pair, err error) {
	p, password := new(Pair), rand.Text()
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Stop())
		}
	}()
	if p.Primary, err = start(ctx, password, quick("--log-bin=binlog", "--server-id=1")); err != nil {
		return nil, err
	}
	if p.Replica, err = start(ctx, password, quick("--server-id=2", "--read-only=ON", "--relay-log=relay")); err != nil {
		return nil, err
	}
	_, port, _ := strings.Cut(p.Primary.Addr, ":")
	source := "SOURCE_HOST = '127.0.0.1', SOURCE_PORT = " + port + ", SOURCE_USER = 'databucket', SOURCE_PASSWORD = '" + password + "'"
	change := "CHANGE REPLICATION SOURCE TO " + source + ", GET_SOURCE_PUBLIC_KEY = 1, SOURCE_AUTO_POSITION = 0"
	if p.Primary.install.mariadb {
		change = "CHANGE MASTER TO " + strings.ReplaceAll(source, "SOURCE_", "MASTER_")
	}
	if err := p.Replica.Exec(ctx, change, "START REPLICA"); err != nil {
		return nil, err
	}
	scratch, err := NewMigrated(ctx, p.Primary.DSN())
	if err != nil {
		return nil, err
	}
	p.DSN = "zone" + strings.TrimPrefix(scratch.DSN, "databucket")
	return p, p.Primary.Exec(ctx, "CREATE USER zone@'127.0.0.1' IDENTIFIED BY '"+password+"'",
		"GRANT SELECT, INSERT, UPDATE, DELETE ON "+scratch.name+".* TO zone@'127.0.0.1'")
}

// Demote makes the primary read-only, and waits for the replica to have everything.
func (p *Pair) Demote(ctx context.Context) error {
	if err := p.Primary.Exec(ctx, "SET GLOBAL read_only = ON", "CREATE DATABASE demoted"); err != nil {
		return err
	}
	return p.Replica.await(ctx, "SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name = 'demoted'")
}

// Promote lets the replica take writes. The old primary stays up, and falls behind.
func (p *Pair) Promote(ctx context.Context) error {
	return p.Replica.Exec(ctx, "STOP REPLICA", "SET GLOBAL read_only = OFF")
}

// Stop stops both servers.
func (p *Pair) Stop() (err error) {
	for _, s := range []*Server{p.Primary, p.Replica} {
		if s != nil {
			err = errors.Join(err, s.Stop())
		}
	}
	return err
}
