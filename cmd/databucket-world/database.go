package main

import (
	"context"
	"database/sql"
	"errors"
	"os"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
	"github.com/databucket/databucket/migrations"
)

// findServer returns the DSN that the user has given, or else that of a throwaway server.
func findServer(ctx context.Context, given string) (dsn string, stop func() error, err error) {
	if given != "" {
		return given, func() error { return nil }, nil
	}
	if os.Getenv("DATABUCKET_TEST_SERVER") == "" && !dbserver.Installed(ctx) {
		return "", nil, errors.New("no database: set DATABUCKET_DSN to a MariaDB or MySQL server, as in user:password@tcp(127.0.0.1:3306)/ " +
			"(with no name after the slash, only a scratch database is used)")
	}
	server, err := dbserver.Start(ctx)
	if err != nil {
		return "", nil, err
	}
	return server.DSN(), server.Stop, nil
}

// openDatabase opens the database that the given DSN names, or else a scratch one.
func openDatabase(ctx context.Context, given string) (store *databucket.Store, closeAll func() error, err error) {
	dsn, stop, err := findServer(ctx, given)
	if err != nil {
		return nil, nil, err
	}
	var closeStore func() error
	if cfg, parseErr := mysql.ParseDSN(dsn); parseErr == nil && cfg.DBName == "" {
		store, closeStore, err = openScratch(ctx, dsn)
	} else if store, err = open(ctx, dsn); err == nil {
		closeStore = store.Close
	}
	if err != nil {
		return nil, nil, errors.Join(err, stop())
	}
	return store, func() error { return errors.Join(closeStore(), stop()) }, nil
}

// openScratch opens a new database on dsn's server, and ignores dsn's own.
func openScratch(ctx context.Context, dsn string, opts ...databucket.Option) (store *databucket.Store, drop func() error, err error) {
	scratch, err := dbserver.NewMigrated(ctx, dsn)
	if err != nil {
		return nil, nil, err
	}
	// The store's advice on servers and accounts is for a game's real database.
	if store, err = databucket.Open(ctx, scratch.DSN, append(opts, databucket.WithLogger(nil))...); err != nil {
		return nil, nil, errors.Join(err, scratch.Drop())
	}
	return store, func() error { return errors.Join(store.Close(), scratch.Drop()) }, nil
}

// open makes the table in a database that has none, but never changes an older one.
func open(ctx context.Context, dsn string) (*databucket.Store, error) {
	store, openErr := databucket.Open(ctx, dsn)
	if !errors.Is(openErr, databucket.ErrSchema) {
		return store, openErr
	}
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	if plan, err := migrations.Inspect(ctx, db); err != nil || plan.Era != migrations.NoTable {
		return nil, openErr
	}
	if err := migrations.Up(ctx, db); err != nil {
		return nil, err
	}
	return databucket.Open(ctx, dsn)
}
