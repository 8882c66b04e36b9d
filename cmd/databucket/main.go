// Command databucket lets an operator migrate, inspect and repair a
// data_buckets table without writing SQL. See docs/command.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
)

// errAbsent is the one failure whose exit status is 1.
var errAbsent = errors.New("no such bucket")

// An app is one run of the command.
type app struct {
	dsn, config string
	timeout     time.Duration
	json, yes   bool
	dryRun      bool
	names       bool
	knownNames  map[databucket.Scope]string

	connection
	progress progress
}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	a := new(app)
	root := a.root()
	root.SetArgs(maskNumbers(root, args))
	err := root.ExecuteContext(ctx)
	a.progress.stop()
	a.close()
	if err == nil {
		return 0
	}
	message := redact(strings.ReplaceAll(err.Error(), "databucket: ", ""), args)
	if ctx.Err() != nil {
		message = "interrupted: " + message
	}
	a.progress.note("%s", message)
	if errors.Is(err, errAbsent) {
		return 1
	}
	return 2
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "databucket",
		Short: "Migrate, inspect and repair a data_buckets table",
		Long: `Migrate, inspect and repair a data_buckets table.

A SCOPE is global, client:ID, bot:ID, npc:ID, account:ID, zone:ID or zone:ID:INSTANCE.
A client, bot or account may go by its name, and 'client:*' is every owner of a kind.
The exit status is 0 on success, 1 for an absent bucket and 2 for an error.`,
		Example: `  export DATABUCKET_DSN='user:password@tcp(127.0.0.1:3306)/peq'
  databucket doctor
  databucket --config eqemu_config.json list client:42`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRun: func(_ *cobra.Command, args []string) {
			for i := range args {
				args[i] = strings.TrimPrefix(args[i], mask)
			}
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.dsn, "dsn", "", "the database, as user:password@tcp(host:port)/name (default $DATABUCKET_DSN)")
	flags.StringVar(&a.config, "config", "", "take the database from this eqemu_config.json")
	flags.DurationVar(&a.timeout, "timeout", 30*time.Second, "how long to wait for the database; migrate, doctor and stats then take as long as they need")
	flags.BoolVar(&a.json, "json", false, "print JSON, one object a line")
	flags.BoolVarP(&a.yes, "yes", "y", false, "do not ask before changing many buckets")
	flags.BoolVar(&a.names, "names", false, "add the owners' names, from EQEmu's tables")
	root.MarkFlagsMutuallyExclusive("dsn", "config")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`, and put -- before a key or value that starts with a dash", err, cmd.CommandPath())
	})
	root.AddCommand(a.migrate(), a.doctor(), a.stats(), a.get(), a.set(), a.incr(), a.delete(), a.purge(),
		a.list(), a.export(), a.importFile(), a.copyScope(), a.rename(), a.historyCommands(), a.log(), a.restore(), &cobra.Command{
			Use:   "version",
			Short: "Print the version",
			Args:  takes(0, 0),
			RunE: func(*cobra.Command, []string) error {
				return result(a, "databucket "+version(), map[string]string{"version": version()})
			},
		})
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}

func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("got %d arguments; usage: %s", len(args), cmd.UseLine())
		}
		return nil
	}
}

// mask hides the -5 of `incr global kills -5` from the flag parser. No real
// argument can hold it.
const mask = "\x00"

var negativeNumber = regexp.MustCompile(`^-\.?\d`)

func maskNumbers(root *cobra.Command, args []string) []string {
	cmd, _, _ := root.Find(args) // Execute reports its error
	masked := slices.Clone(args)
	for i := 1; i < len(args); i++ {
		name, isFlag := strings.CutPrefix(args[i-1], "--")
		flag := cmd.Flag(name)
		if flagValue := isFlag && flag != nil && flag.NoOptDefVal == ""; !flagValue && negativeNumber.MatchString(args[i]) {
			masked[i] = mask + args[i]
		}
	}
	return masked
}

var passwordInDSN = regexp.MustCompile(`(?s)^[^:]*(:.+@)[^@]*/`)

// redact hides the password of a DSN that was typed in the wrong place, where
// an error would quote it.
func redact(message string, args []string) string {
	for _, arg := range args {
		if m := passwordInDSN.FindStringSubmatch(arg); m != nil {
			quoted := strconv.Quote(m[1])
			message = strings.NewReplacer(m[1], ":***@", quoted[1:len(quoted)-1], ":***@").Replace(message)
		}
	}
	return message
}
