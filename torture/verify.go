package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
)

// verify checks a round whose workers have stopped and whose fault is over.
func (r *round) verify(ctx context.Context) error {
	// A last read of every bucket shows whether its last write was kept.
	for _, q := range append(r.hotBuckets(), Request{Op: "fresh", Scope: r.traveller(), Key: "k"}, Request{Op: "fresh", Scope: r.traveller(), Key: "row.x"}) {
		if _, err := r.zones[0].insistThrough(ctx, r.history.call, q); err != nil {
			return err
		}
	}
	if _, err := r.zones[0].insist(ctx, Request{Op: "unload", Scope: r.traveller()}); err != nil {
		return err
	}
	calls, err := r.history.check(r.flaw == "")
	r.checked += calls
	if err != nil {
		return err
	}
	return errors.Join(r.verifyQueues(ctx), r.verifyWatches(ctx), r.verifySums(ctx), r.verifyCaches(ctx), r.verifyNoWriteSkew(ctx))
}

func (r *round) verifySums(ctx context.Context) error {
	var gold, counter, foreign int64
	err := eventually(ctx, func() error {
		return r.db.QueryRowContext(ctx, "SELECT (SELECT COALESCE(SUM(CAST(value AS SIGNED)), 0) FROM data_buckets WHERE `key` = 'gold'), "+
			"(SELECT COALESCE(SUM(CAST(value AS SIGNED)), 0) FROM data_buckets WHERE `key` = 'counter'), "+
			"(SELECT COUNT(*) FROM data_buckets WHERE expires > 0 OR value IS NULL)").Scan(&gold, &counter, &foreign)
	})
	if foreign > 0 {
		return fmt.Errorf("%w: %d have an expiry or no value", errForeignRow, foreign)
	}
	low := r.counted.Load()
	if high := low + r.maybeCounted.Load(); err == nil && (gold != allGold || counter < low || counter > high) {
		return fmt.Errorf("the table has %d gold of %d, and a counter of %d that should be %d to %d", gold, allGold, counter, low, high)
	}
	return err
}

var errWatch = errors.New("a watch is wrong")

// verifyWatches waits for each zone's watch to show every increment of the counter.
func (w *world) verifyWatches(ctx context.Context) error {
	for i := range w.zones {
		var reply Reply
		err := eventually(ctx, func() error {
			reply = w.zones[i].process.Load().do(Request{Op: "watched", Scope: "global"})
			if reply.Err == "" && reply.Value < w.counted.Load() {
				return fmt.Errorf("%w: it stays at %d, and %d were counted", errWatch, reply.Value, w.counted.Load())
			}
			return nil
		})
		if err != nil {
			return err
		}
		if reply.Err != "" {
			return fmt.Errorf("%w: %s", errWatch, reply.Err)
		}
	}
	return nil
}

func (r *round) residentRows(ctx context.Context) (map[Request]Reply, error) {
	found := map[Request]Reply{}
	for _, scope := range r.residents() {
		for _, key := range []string{"a", "b", "gold"} {
			var reply Reply
			err := r.db.QueryRowContext(ctx, "SELECT COALESCE(SUM(CAST(value AS SIGNED)), 0), COUNT(*) FROM data_buckets WHERE `key` = ? AND character_id = ?",
				key, scope[len("client:"):]).Scan(&reply.Value, &reply.OK)
			if err != nil {
				return nil, err
			}
			found[Request{Op: "get", Scope: scope, Key: key}] = reply
		}
	}
	return found, nil
}

// verifyCaches compares each zone's cache with the table, after a refresh.
func (r *round) verifyCaches(ctx context.Context) error {
	var mismatch error
	err := eventually(ctx, func() error {
		table, err := r.residentRows(ctx)
		mismatch = nil
		if err != nil {
			return err
		}
		for i := range r.zones {
			if _, err := r.zones[i].insist(ctx, Request{Op: "refresh", Scope: "global"}); err != nil {
				return err
			}
			for q, want := range table {
				if got, err := r.zones[i].insist(ctx, q); err != nil {
					return err
				} else if got != want {
					mismatch = fmt.Errorf("zone %d has %+v for %s %s, and the table %+v", i, got, q.Scope, q.Key, want)
				}
			}
		}
		if after, err := r.residentRows(ctx); err != nil || !maps.Equal(after, table) {
			return errors.Join(err, errors.New("writes of unknown outcome keep landing"))
		}
		r.compared.Add(int64(zoneCount * len(table)))
		return nil
	})
	return errors.Join(err, mismatch)
}

// verifyNoWriteSkew has two zones, on different nodes, each write a key if the
// other's is unwritten. Serializable transactions let at most one do so.
func (r *round) verifyNoWriteSkew(ctx context.Context) error {
	for duel := range 4 {
		keys := [2]string{"duel" + strconv.Itoa(2*duel), "duel" + strconv.Itoa(2*duel+1)}
		scope := "npc:" + r.suffix
		for _, key := range keys[:2*(duel%2)] { // every other duel is over rows that exist
			if _, err := r.zones[0].insist(ctx, Request{Op: "claim", Scope: scope, Key: key}); err != nil {
				return err
			}
		}
		var wrote [2]bool
		var wg sync.WaitGroup
		for i := range keys {
			wg.Go(func() {
				wrote[i] = r.zones[i].process.Load().do(Request{Op: "duel", Scope: scope, Key: keys[i], Other: keys[1-i]}).OK
			})
		}
		wg.Wait()
		if wrote[0] && wrote[1] {
			return fmt.Errorf("write skew: both %s and %s were written", keys[0], keys[1])
		}
		r.invariants.Add(2)
	}
	return nil
}
