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
	"sync"
	"time"
)

type config struct {
	seed         uint64
	operations   int
	faults       int
	duration     time.Duration // of the faults, instead of their number
	handovers    int
	rewards      int
	crowdCalls   int // by each caller in each crowd
	crowdTimeout time.Duration
	nodes        int
	flaw         flaw
	// timed holds the outage to its time limit, which a test must not.
	timed bool
}

func main() {
	serveIfZone()
	cfg := config{timed: true}
	flag.Uint64Var(&cfg.seed, "seed", uint64(time.Now().Unix()), "the random seed")
	flag.IntVar(&cfg.operations, "operations", 40_000, "operations to check without faults")
	flag.IntVar(&cfg.faults, "faults", 0, "faults to inject afterwards")
	flag.DurationVar(&cfg.duration, "duration", 0, "inject faults for this long, whatever their number; 10m if neither is given")
	flag.IntVar(&cfg.handovers, "handovers", 600, "handovers of acquired clients")
	flag.IntVar(&cfg.rewards, "rewards", 1000, "rewards to pay through Once")
	flag.IntVar(&cfg.nodes, "nodes", 1, "servers; more than one make a Galera or Group Replication cluster")
	flag.IntVar(&cfg.crowdCalls, "crowd-calls", 5, "calls by each of the 200 callers in each crowd")
	flag.DurationVar(&cfg.crowdTimeout, "crowd-timeout", 5*time.Second, "the timeout of the crowds' stores; raise it on a busy machine")
	flag.Var(&cfg.flaw, "flaw", fmt.Sprint("a mistake for the zones to make, which the run must catch: one of ", flaws))
	flag.Parse()
	if cfg.faults == 0 && cfg.duration == 0 {
		cfg.duration = 10 * time.Minute
	}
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

	if err := w.runChecks(ctx, w.checkCrowds, w.checkCppZone, w.checkCalm); err != nil {
		return err
	}
	// The switchover has servers of its own and mostly waits, so it runs beside the faults.
	var switchover []check
	if cfg.nodes == 1 {
		switchover = append(switchover, w.checkSwitchover)
	}
	if err := w.runBeside(ctx, switchover, w.checkFaults); err != nil {
		return err
	}
	return w.runBeside(ctx, []check{w.checkVanishedZone}, w.checkHandovers, w.checkRewards, w.checkOutage, w.checkOutsideWriter)
}

// A check returns a report of what it did, or the first violation.
type check func(context.Context) (string, error)

// runBeside runs two series of checks at once.
func (w *world) runBeside(ctx context.Context, others []check, checks ...check) error {
	var beside sync.WaitGroup
	var othersErr error
	beside.Go(func() { othersErr = w.runChecks(ctx, others...) })
	err := w.runChecks(ctx, checks...)
	beside.Wait()
	return errors.Join(err, othersErr)
}

// runChecks prints each check's report, and stops at the first that fails.
func (w *world) runChecks(ctx context.Context, checks ...check) error {
	for _, check := range checks {
		start := time.Now()
		report, err := check(ctx)
		if err != nil {
			return fmt.Errorf("seed %d: %w", w.seed, err)
		}
		w.say("%s; 0 violations in %s", report, time.Since(start).Round(time.Second))
	}
	return nil
}
