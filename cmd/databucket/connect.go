package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/go-sql-driver/mysql"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

// connect works on a table of any era. Connecting again does nothing.
func (a *app) connect(cmd *cobra.Command) error {
	if a.admin != nil {
		return nil
	}
	patterns, err := a.patterns(cmd)
	if err != nil {
		return err
	}
	dsns, err := a.chooseDSNs(cmd)
	for _, dsn := range dsns {
		var dialErr error
		if a.admin, dialErr = admin.Dial(cmd.Context(), admin.Config{DSN: dsn, Timeout: a.timeout, MaxConns: a.maxConns, PlayerKeys: patterns}); dialErr == nil {
			return nil
		}
		err = errors.Join(err, dialErr)
	}
	return err
}

// connectHistory is connect for the commands that read or manage the records.
func (a *app) connectHistory(cmd *cobra.Command) (*history.History, error) {
	if err := a.connect(cmd); err != nil {
		return nil, err
	}
	return a.admin.OpenHistory(cmd.Context())
}

// chooseDSNs returns those to try in turn. It never falls back from an empty
// flag to the environment, which may name another database.
func (a *app) chooseDSNs(cmd *cobra.Command) ([]string, error) {
	if cmd.Flags().Changed("config") {
		mode, err := tlsMode(a.tls)
		if err != nil {
			return nil, fmt.Errorf("--tls: %w", err)
		}
		return readConfig(a.config, mode)
	}
	if cmd.Flags().Changed("tls") {
		return nil, errors.New("--tls goes with --config; a DSN has its own option, such as ?tls=true")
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

// tlsMode turns --tls into the value of the driver's tls option.
func tlsMode(text string) (string, error) {
	if mode, ok := map[string]string{"preferred": "preferred", "off": "false", "verify": "true"}[text]; ok {
		return mode, nil
	}
	pem, err := os.ReadFile(text)
	if err != nil {
		return "", fmt.Errorf("want preferred, off, verify, or the file of a certificate authority: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return "", fmt.Errorf("%q has no certificate in PEM", text)
	}
	const name = "authority"
	return name, mysql.RegisterTLSConfig(name, &tls.Config{RootCAs: roots})
}
