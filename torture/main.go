// Command torture looks for lost or misreported writes. Zone processes work on
// hot keys of a throwaway server while it breaks their connections and kills
// them and the server, and porcupine checks every history.
//
// The seed fixes each worker's choices and the order of faults, but not how the
// processes interleave.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"
)

type config struct {
	seed       uint64
	operations int
	faults     int
	nodes      int
	// getThenSet makes zones count as quest scripts do, to show that the checker can fail.
	getThenSet bool
	// timed holds the outage to its time limit, which a test must not.
	timed bool
}

func main() {
	serveIfZone()
	cfg := config{timed: true}
	flag.Uint64Var(&cfg.seed, "seed", uint64(time.Now().Unix()), "the random seed")
	flag.IntVar(&cfg.operations, "operations", 1_000_000, "operations to check without faults")
	flag.IntVar(&cfg.faults, "faults", 1000, "faults to inject afterwards")
	flag.IntVar(&cfg.nodes, "nodes", 1, "servers; more than one make a Galera cluster")
	flag.BoolVar(&cfg.getThenSet, "get-then-set", false, "count wrongly, which the checker must catch")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, cfg, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "torture: FAILED:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cfg config, out io.Writer) (err error) {
	w, err := newWorld(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.close()) }()
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(out, format+"\n", args...) }
	say("seed %d: %d zone processes on %d node(s) of %s", cfg.seed, zoneCount, cfg.nodes, w.version)

	for _, faulty := range []bool{false, true} {
		start := time.Now()
		t, err := w.phase(ctx, faulty)
		if err != nil {
			return fmt.Errorf("seed %d, round %d: %w", cfg.seed, w.rounds, err)
		}
		say("%s; 0 violations in %s", t, time.Since(start).Round(time.Second))
	}
	for _, check := range []func(context.Context) (string, error){w.checkOutage, w.checkOutsideWriter} {
		report, err := check(ctx)
		if err != nil {
			return err
		}
		say("%s", report)
	}
	return nil
}
