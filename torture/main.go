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
	duration   time.Duration // of the faults, instead of their number
	handovers  int
	rewards    int
	nodes      int
	// loadOnly hands clients over with Load, to show that late writes can be found.
	loadOnly bool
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
	flag.DurationVar(&cfg.duration, "duration", 0, "inject faults for this long, whatever their number")
	flag.IntVar(&cfg.handovers, "handovers", 2000, "handovers of acquired clients")
	flag.IntVar(&cfg.rewards, "rewards", 2000, "rewards to pay through Once")
	flag.IntVar(&cfg.nodes, "nodes", 1, "servers; more than one make a Galera or Group Replication cluster")
	flag.BoolVar(&cfg.loadOnly, "load-only", false, "hand over with Load, which the checker must catch")
	flag.BoolVar(&cfg.getThenSet, "get-then-set", false, "count wrongly, which the checker must catch")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, cfg, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "torture: FAILED:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cfg config, out io.Writer) (err error) {
	w, err := newWorld(ctx, cfg, out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.close()) }()
	w.say("seed %d: %d zone processes on %d node(s) of %s", cfg.seed, zoneCount, cfg.nodes, w.version)

	for _, faulty := range []bool{false, true} {
		start := time.Now()
		t, err := w.phase(ctx, faulty)
		if err != nil {
			return fmt.Errorf("seed %d, round %d: %w", cfg.seed, w.rounds, err)
		}
		w.say("%s; 0 violations in %s", t, time.Since(start).Round(time.Second))
	}
	checks := []func(context.Context) (string, error){w.checkHandovers, w.checkRewards, w.checkOutage, w.checkOutsideWriter, w.checkVanishedZone}
	if cfg.nodes == 1 {
		checks = append(checks, w.checkSwitchover)
	}
	for _, check := range checks {
		report, err := check(ctx)
		if err != nil {
			return err
		}
		w.say("%s", report)
	}
	return nil
}
