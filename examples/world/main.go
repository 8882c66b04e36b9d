// Command world is a small simulated world in which to try Lua scripts. It logs
// one player into each map, ticks, and sends print to standard output.
//
// It uses the database that DATABUCKET_DSN names, and leaves its writes there.
// Without one it uses a throwaway server.
package main

import (
	"context"
	"database/sql"
	"embed"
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

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
	"github.com/databucket/databucket/migrations"
	"github.com/databucket/databucket/multistate"
)

//go:embed scripts
var ownScripts embed.FS

// Go collects garbage each time the heap has doubled, which in a world this empty
// is many times in a tick, and on the core that a second map could use. A ballast
// lets as much garbage gather first. A real server's own data does the same.
const ballastSize = 256 << 20

func main() {
	ballast := make([]byte, ballastSize)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	runtime.KeepAlive(ballast)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "world:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	flags := flag.NewFlagSet("world", flag.ContinueOnError)
	flags.SetOutput(stderr)
	dir := flags.String("scripts", "", "the folder of scripts (default: the example's own)")
	mapList := flags.String("maps", "0,1,33:7", "the maps; 33:7 is instance 7 of map 33")
	ticks := flags.Uint("ticks", 5, "how many ticks to run")
	diff := flags.Duration("diff", 100*time.Millisecond, "the simulated time of one tick")
	realDiff := flags.Bool("real-diff", false, "give each tick after the first the time that the last one took as its diff")
	skipBroken := flags.Bool("skip-broken", false, "log and skip scripts that do not compile")
	modeName := flags.String("mode", "compat", "multi for a Lua state for each map, or compat for one in all")
	character := flags.Uint64("character", 2_000_000_001, "the first player's character id; the default is no real player's")
	if err := flags.Parse(args); err != nil {
		return err
	}
	mode, known := map[string]multistate.Mode{"multi": multistate.Multistate, "compat": multistate.Compatibility}[*modeName]
	maps, err := parseMaps(*mapList)
	switch {
	case err != nil:
		return err
	case !known:
		return fmt.Errorf("-mode must be multi or compat, not %q", *modeName)
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; give the scripts' folder with -scripts", flags.Arg(0))
	}
	scripts, _ := fs.Sub(ownScripts, "scripts") // the name is valid
	if *dir != "" {
		if _, err := os.ReadDir(*dir); err != nil {
			return fmt.Errorf("-scripts: %w", err)
		}
		scripts = os.DirFS(*dir)
	}

	dsn := os.Getenv("DATABUCKET_DSN")
	if cfg, parseErr := mysql.ParseDSN(dsn); parseErr == nil && cfg.DBName == "" {
		scratch, scratchErr := dbserver.NewMigrated(ctx, dsn)
		if scratchErr != nil {
			return scratchErr
		}
		defer func() { err = errors.Join(err, scratch.Drop()) }()
		dsn = scratch.DSN
	}
	store, err := open(ctx, dsn)
	if err != nil {
		return err
	}
	defer store.Close()
	g := &game{maps: maps, log: slog.New(slog.NewTextHandler(stderr, nil)), ticks: *ticks, diff: *diff, realDiff: *realDiff}
	err = g.play(ctx, multistate.Config{Store: store, Scripts: scripts, Mode: mode, Print: stdout, SkipBrokenScripts: *skipBroken}, *character)
	if err != nil || g.ticks == 0 {
		return err
	}
	// Standard output is the scripts' own.
	_, err = fmt.Fprintf(stderr, "world update time: %.3f ms a tick, over %d ticks\n", g.updating.Seconds()*1000/float64(g.ticks), g.ticks)
	return err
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
