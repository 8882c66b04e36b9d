package turns

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// The clock in these tests is synctest's, which moves only when everything waits.

func TestALineThatMovesGoesOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines Lines[string]
		var callers sync.WaitGroup
		began := time.Now()
		for range 50 {
			callers.Go(func() {
				defer lines.Wait(t.Context(), "k", 3*time.Second, time.Hour)()
				time.Sleep(time.Second)
			})
		}
		callers.Wait()
		if took := time.Since(began); took != 50*time.Second || len(lines.lines) != 0 {
			t.Errorf("50 turns of a second took %v, and left %d lines", took, len(lines.lines))
		}
	})
}

func TestNobodyWaitsForEver(t *testing.T) {
	for name, c := range map[string]struct {
		key                         string
		stall, limit, timeout, want time.Duration
	}{
		"another key":    {"other", 5, 5, 5, 0},
		"a stalled turn": {"k", 1, 5, 5, 1},
		"the limit":      {"k", 5, 2, 5, 2},
		"the context":    {"k", 5, 5, 3, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			var lines Lines[string]
			defer lines.Wait(t.Context(), "k", 0, 0)()
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			began := time.Now()
			lines.Wait(ctx, c.key, c.stall, c.limit)()
			if took := time.Since(began); took != c.want || len(lines.lines["k"].turn) != 1 {
				t.Errorf("%s: waited %v, want %v, with the first turn still taken", name, took, c.want)
			}
		})
	}
}
