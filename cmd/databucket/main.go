// Command databucket lets an operator migrate, inspect and repair a
// data_buckets table without writing SQL. See docs/command.md.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/bucketfile"
)

// version is set by a release's build, with -ldflags "-X main.version=v1.2.3".
var version string

// An app is one run of the command.
type app struct {
	dsn, config, tls string
	timeout          time.Duration
	json, csv, yes   bool
	dryRun           bool
	names            bool
	author, reason   string

	playerKeys, formerNames, chosenKeys []string

	answers  *bufio.Reader // nil until a question is asked
	maxConns int
	admin    *admin.Admin // nil until it is connected
	namer    *admin.Namer // nil until a name is needed
	progress progress
	undoWith string // the flags of undo that take back what was written
}

func main() {
	cobra.MousetrapHelpText = "" // or on Windows, a shortcut to serve would exit at once
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	a := new(app)
	root := a.root()
	root.SetArgs(maskNumbers(root, args))
	err := checkRepeatedFlags(root, args)
	if err == nil {
		err = root.ExecuteContext(ctx)
	}
	a.progress.stop()
	if a.admin != nil {
		_ = a.admin.Close() // all its work is committed
	}
	if err != nil {
		a.explain(ctx, err, args)
	}
	if a.undoWith != "" {
		a.progress.note("to take it back: databucket undo %s", a.undoWith)
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, admin.ErrAbsent):
		return 1
	}
	return 2
}

func (a *app) explain(ctx context.Context, err error, args []string) {
	if bad, ok := errors.AsType[*bucketfile.BadLines](err); ok {
		for _, line := range bad.Lines {
			a.progress.note("%s", line)
		}
	}
	message := redact(strings.ReplaceAll(err.Error(), "databucket: ", ""), args)
	if ctx.Err() != nil {
		message = "interrupted: " + message
	}
	a.progress.note("%s", message)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "databucket",
		Short: "Migrate, inspect and repair a data_buckets table",
		Long: `Migrate, inspect and repair a data_buckets table.

A SCOPE is global, client:ID, bot:ID, npc:ID, account:ID, zone:ID or zone:ID:INSTANCE.
A client, bot or account may go by its name, 'client:*' is every owner of a kind, and '*' is all.
player:NAME is a client, its bots, and the global keys that have its id or name.
The exit status is 0 on success, 1 for an absent bucket and 2 for an error.`,
		Example: `  export DATABUCKET_DSN='user:password@tcp(127.0.0.1:3306)/peq'
  databucket doctor
  databucket --config eqemu_config.json list client:42`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			for i := range args {
				args[i] = strings.TrimPrefix(args[i], mask)
			}
			if a.names && cmd.Annotations[showsNames] == "" {
				return fmt.Errorf("%s shows no owners, so --names would not be used", cmd.CommandPath())
			}
			return nil
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.dsn, "dsn", "", "the database, as user:password@tcp(host:port)/name (default $DATABUCKET_DSN)")
	flags.StringVar(&a.config, "config", "", "take the database from this eqemu_config.json")
	flags.StringVar(&a.tls, "tls", "preferred", "with --config: preferred, off, verify, or the PEM file of the authority that signed the server's certificate")
	flags.DurationVar(&a.timeout, "timeout", 30*time.Second, "how long to wait for the database; migrate, doctor and stats then take as long as they need")
	flags.BoolVar(&a.json, "json", false, "print JSON, one object a line")
	flags.BoolVarP(&a.yes, "yes", "y", false, "do not ask before changing many buckets")
	flags.BoolVar(&a.names, "names", false, "add the owners' names, from EQEmu's tables")
	root.MarkFlagsMutuallyExclusive("dsn", "config")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`, and put -- before a key or value that starts with a dash", err, cmd.CommandPath())
	})
	root.AddCommand(a.migrate(), a.doctor(), a.stats(), a.get(), a.set(), a.incr(), a.delete(), a.purge(),
		a.list(), a.export(), a.importFile(), a.copyScope(), a.rename(), a.historyCommands(), a.log(), a.restore(), a.undo(), a.erase(),
		a.serve(), a.staff(), &cobra.Command{
			Use:   "version",
			Short: "Print the version",
			Args:  takes(0, 0),
			RunE: func(*cobra.Command, []string) error {
				return result(a, "databucket "+buildVersion(), map[string]string{"version": buildVersion()})
			},
		})
	return root
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}
