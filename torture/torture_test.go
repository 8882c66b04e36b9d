package main

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) {
	serveIfZone()
	os.Exit(m.Run())
}

func TestShortRun(t *testing.T) {
	testkit.NeedProgram(t)
	testkit.Must(t, run(t.Context(), config{seed: 1, operations: 1000, faults: 15, handovers: 60, rewards: 100, crowdCalls: 1, crowdTimeout: calmTimeout, nodes: 1}, t.Output()))
}

func TestChecksCanFail(t *testing.T) {
	testkit.NeedProgram(t)
	// The sizes are limits: a check stops at its first violation.
	w, err := newWorld(t.Context(), config{seed: 1, operations: 50000, faults: 100, handovers: 1000, rewards: 20, crowdCalls: 1, crowdTimeout: calmTimeout, nodes: 1}, t.Output())
	testkit.Must(t, err)
	defer func() { testkit.Must(t, w.close()) }()

	killZones := func(ctx context.Context) (string, error) { return w.phase(ctx, []fault{{"kill-zone", 1, killZone}}) }
	for _, c := range []struct {
		flaw  flaw
		check check
		want  error
	}{
		{queueRepeats, killZones, errNotOnce},
		{twoQueues, killZones, errNoPrefix},
		{loadOnly, w.checkHandovers, errLateWrite},
		{writeUnheld, w.checkHandovers, errLateWrite},
		{noSessions, w.checkHandovers, errLostVisit},
		{queueUnheld, w.checkHandovers, errLateQueuedWrite},
		{silentDrops, w.checkHandovers, errNotOnce},
		{gapLocks, w.checkCrowds, errCrowdCallFailed},
		{oldReads, w.checkSwitchover, errOldPrimary},
		{markAbsent, w.checkCppZone, errForeignRow},
		{markAbsent, w.checkCalm, errCppWriteLost},
		{getThenSet, w.checkCalm, errNotLinearizable}, // the last, since it spoils the counter
	} {
		t.Run(string(c.flaw), func(t *testing.T) {
			w.flaw = c.flaw
			_, err := w.db.ExecContext(t.Context(), "DELETE FROM data_buckets WHERE expires > 0") // what an earlier flaw left
			testkit.Must(t, err)
			err = errOf(c.check(t.Context()))
			// A flaw that lets late writes through may show first in a queued one.
			for try := 0; try < 10 && errors.Is(err, errLateQueuedWrite) && !errors.Is(err, c.want); try++ {
				err = errOf(c.check(t.Context()))
			}
			if c.flaw == markAbsent && errors.Is(err, errReceiptLost) {
				return // the worse end of the same mistake
			}
			testkit.Is(t, err, c.want)
		})
	}

	t.Run("watch", func(t *testing.T) {
		count := func(n int64) {
			_, err := w.zones[0].insist(t.Context(), Request{Op: "set", Scope: "global", Key: "counter", Value: n})
			testkit.Must(t, err)
		}
		count(9)
		testkit.Must(t, w.startZones(t.Context(), calmTimeout))
		w.counted.Store(10)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		testkit.Is(t, w.verifyWatches(ctx), errWatch, "stays at 9")
		count(8)
		testkit.Is(t, w.verifyWatches(t.Context()), errWatch, "went back")
	})
}
