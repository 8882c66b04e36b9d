// Command databucket-world is a small simulated world in which to try and test Lua
// scripts. It logs one player into each map, ticks, and sends print to standard output.
// With -test it runs a folder of Lua tests instead. It exits with 1 if a script
// or a test fails.
//
// It uses the database that DATABUCKET_DSN names, and leaves its writes there.
// If the DSN names only a server, it uses a scratch database there, as each test
// always does. Without the variable it starts a throwaway server, if MariaDB or
// MySQL is installed. See docs/testing-scripts.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"time"

	"github.com/databucket/databucket/multistate"
)

// version is set for a download, with -ldflags "-X main.version=...".
var version = "development"

// Go collects garbage each time the heap has doubled, which in a world this empty
// is many times in a tick, and on the core that a second map could use. A ballast
// lets as much garbage gather first. A real server's own data does the same.
const ballastSize = 256 << 20

func main() {
	ballast := make([]byte, ballastSize)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Getenv("DATABUCKET_DSN"), os.Args[1:], os.Stdout, os.Stderr)
	runtime.KeepAlive(ballast)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "databucket-world:", err)
		os.Exit(1)
	}
}

const usage = `Runs Lua scripts in a small simulated world, or tests them.

  databucket-world -scripts DIR [-lib DIR]            log a player into each map, and tick
  databucket-world -scripts DIR [-lib DIR] -test DIR  run each Lua test on a new database

DATABUCKET_DSN names the database, as in user:password@tcp(127.0.0.1:3306)/name.
With no name after the slash, and always for tests, a scratch database is made on
that server and dropped afterwards. With no DATABUCKET_DSN a throwaway server is
started, if MariaDB or MySQL is installed.

`

// options are the command line.
type options struct {
	scripts, libraries, tests string
	folders                   []fs.FileInfo // those of the three that were given
	maps                      []*gameMap
	config                    multistate.Config // all but the store and the output

	ticks     uint
	diff      time.Duration
	realDiff  bool // each tick's diff is the time that the last one took
	character uint64
	version   bool
}

func parseOptions(args []string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("databucket-world", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		_, _ = fmt.Fprint(stderr, usage) // as PrintDefaults does
		flags.PrintDefaults()
	}
	flags.StringVar(&o.scripts, "scripts", "", "the `folder` of scripts (default: the runner's own)")
	flags.StringVar(&o.libraries, "lib", "", "a `folder` of libraries, which run only when required")
	flags.StringVar(&o.tests, "test", "", "run each .lua file in this `folder` as a test")
	mapList := flags.String("maps", "0,1,33:7", "the maps; 33:7 is instance 7 of map 33")
	flags.UintVar(&o.ticks, "ticks", 5, "how many ticks to run")
	flags.DurationVar(&o.diff, "diff", 100*time.Millisecond, "the simulated time of one tick")
	flags.BoolVar(&o.realDiff, "real-diff", false, "give each tick after the first the time that the last one took as its diff")
	flags.BoolVar(&o.config.SkipBrokenScripts, "skip-broken", false, "log and skip scripts that do not compile")
	flags.DurationVar(&o.config.Budget, "budget", time.Second, "how long a handler may run, or a test between two calls of world")
	modeName := flags.String("mode", "compat", "multi for a Lua state for each map, or compat for one in all")
	flags.Uint64Var(&o.character, "character", 2_000_000_001, "the first player's character id; the default is no real player's")
	flags.BoolVar(&o.version, "version", false, "print the version")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	mode, known := map[string]multistate.Mode{"multi": multistate.Multistate, "compat": multistate.Compatibility}[*modeName]
	o.config.Mode = mode
	o.maps, err = parseMaps(*mapList)
	switch {
	case err != nil:
		return o, err
	case !known:
		return o, fmt.Errorf("-mode must be multi or compat, not %q", *modeName)
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; give the scripts' folder with -scripts", flags.Arg(0))
	}
	return o, o.openFolders()
}

func run(ctx context.Context, dsn string, args []string, stdout, stderr io.Writer) error {
	o, err := parseOptions(args, stderr)
	switch {
	case err != nil:
		return err
	case o.version:
		_, err := fmt.Fprintln(stdout, "databucket-world", version)
		return err
	case o.tests != "":
		return runTests(ctx, dsn, o, stdout, stderr)
	}
	return simulate(ctx, dsn, o, stdout, stderr)
}

func simulate(ctx context.Context, dsn string, o options, stdout, stderr io.Writer) (err error) {
	store, closeStore, err := openDatabase(ctx, dsn)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeStore()) }()
	log := newScriptLog(stderr)
	o.config.Store, o.config.Print, o.config.Logger = store, stdout, slog.New(log)
	g, err := newGame(ctx, o.config, o.maps)
	if err != nil {
		return err
	}
	updating, err := play(ctx, g, o)
	if err = errors.Join(err, g.engine.Close(context.WithoutCancel(ctx))); err != nil {
		return err
	}
	if o.ticks > 0 { // standard output is the scripts' own
		_, err = fmt.Fprintf(stderr, "world update time: %.3f ms a tick, over %d ticks\n", updating.Seconds()*1000/float64(o.ticks), o.ticks)
	}
	if n := log.errorCount(); n > 0 {
		return fmt.Errorf("script errors: %d", n)
	}
	return err
}

// play returns the time of all ticks together.
func play(ctx context.Context, g *game, o options) (updating time.Duration, err error) {
	for i, m := range g.maps {
		if err := g.engine.Login(ctx, newPlayer(o.character+uint64(i), i+1), m); err != nil {
			return 0, err
		}
	}
	for ticks, diff := o.ticks, o.diff; ticks > 0 && err == nil; ticks-- {
		start := time.Now()
		err = errors.Join(g.engine.Tick(ctx, diff), ctx.Err())
		took := time.Since(start)
		updating += took
		if o.realDiff {
			diff = took
		}
	}
	return updating, err
}
