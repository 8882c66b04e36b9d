package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
)

// connect leaves a.admin usable even when it returns databucket.ErrSchema. Connecting again does nothing.
func (a *app) connect(cmd *cobra.Command) error {
	if a.admin != nil {
		return nil
	}
	dsns, err := a.chooseDSNs(cmd)
	for _, dsn := range dsns {
		var openErr error
		if a.admin, openErr = admin.Open(cmd.Context(), admin.Config{DSN: dsn, Timeout: a.timeout, MaxConns: a.maxConns}); a.admin != nil {
			return openErr
		}
		err = errors.Join(err, openErr)
	}
	return err
}

// chooseDSNs returns those to try in turn. It never falls back from an empty
// flag to the environment, which may name another database.
func (a *app) chooseDSNs(cmd *cobra.Command) ([]string, error) {
	if cmd.Flags().Changed("config") {
		return readConfig(a.config)
	}
	dsn := a.dsn
	if !cmd.Flags().Changed("dsn") {
		dsn = os.Getenv("DATABUCKET_DSN")
	}
	if dsn == "" {
		return nil, errors.New("no database: give --dsn, set DATABUCKET_DSN, or give --config eqemu_config.json")
	}
	return []string{dsn}, nil
}
