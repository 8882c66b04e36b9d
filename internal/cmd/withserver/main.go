// Command withserver runs a command with DATABUCKET_TEST_DSN naming a
// throwaway server, unless that is set already, so that all packages share one.
// Tests that start servers of their own get a template to start them from.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"

	"github.com/databucket/databucket/internal/dbserver"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "withserver:", err)
		os.Exit(1)
	}
}

func run(args []string) (err error) {
	if len(args) == 0 {
		return errors.New("usage: withserver COMMAND [ARGUMENT...]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if dbserver.Installed(ctx) {
		template, makeErr := dbserver.NewTemplate(ctx)
		if makeErr != nil {
			return makeErr
		}
		defer func() { err = errors.Join(err, template.Remove()) }()
		if err := template.Use(); err != nil {
			return err
		}
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if os.Getenv("DATABUCKET_TEST_DSN") == "" {
		server, startErr := dbserver.StartQuick(ctx)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, server.Stop()) }()
		cmd.Env = append(os.Environ(), "DATABUCKET_TEST_DSN="+server.DSN())
	}
	return cmd.Run()
}
