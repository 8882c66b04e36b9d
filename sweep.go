package databucket

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/sqltable"
)

// DeletePrefix deletes the buckets that [Store.List] would yield, and returns
// how many there were. An empty prefix deletes the whole scope.
//
// Like DeleteInstance and Purge it works in small steps that each commit, so
// after an error the count says how far it got, and it can be run again. It is
// not atomic: a reader can see it half done, and the cache changes only at its
// end. To delete all or nothing, use [Store.Transact] or [Store.Replace].
func (s *Store) DeletePrefix(ctx context.Context, scope Scope, prefix string) (int64, error) {
	var n int64
	err := s.call(ctx, func() error {
		if err := s.checkPrefix(scope, prefix); err != nil {
			return err
		}
		holds, err := s.holdsForWrite(core.Target{RowKey: core.WholeOwner(scope.of)})
		if err != nil {
			return err
		}
		if err := s.afterQueue(ctx, scope.of); err != nil {
			return err
		}
		n, err = s.sql.DeletePrefix(ctx, holds, scope.of, prefix, s.now())
		if s.afterSweep(ctx, []core.ScopeID{scope.of}, prefix, n, err); n == 0 && err == nil {
			return s.checkNoPath(prefix, s.askFor(ctx, scope))
		}
		return err
	})
	return n, keyError("delete prefix", scope, prefix, err)
}

// DeleteInstance deletes every row of a zone instance that has ended, and
// returns how many were live. It refuses 0, which nearly every row has.
//
// It first ends every hold on the instance, in any store, so that no late write of
// a holder brings a row back.
func (s *Store) DeleteInstance(ctx context.Context, instanceID uint16) (int64, error) {
	var n int64
	err := s.call(ctx, func() (err error) {
		if instanceID == 0 {
			return fmt.Errorf("%w: every bucket outside an instance has instance 0", ErrInvalidScope)
		}
		inInstance := func(scope core.ScopeID) bool { return scope.Instance == instanceID }
		if err := s.afterQueue(ctx, s.queue.Owners(inInstance)...); err != nil {
			return err
		}
		var holds []*core.Hold
		for _, scope := range s.cache.Scopes(inInstance) {
			holds = append(holds, s.cache.HoldsOn(scope)...)
		}
		if err := s.sql.EndHolds(ctx, instanceID, holds); err != nil {
			return err
		}
		for _, h := range holds {
			s.cache.Lose(h)
		}
		n, err = s.sql.DeleteInstance(ctx, instanceID, s.now())
		s.afterSweep(ctx, s.cache.Scopes(inInstance), "", n, err)
		return err
	})
	return n, opError("delete instance "+strconv.Itoa(int(instanceID)), err)
}

// afterSweep tells the cache that any key with a prefix may have changed.
func (s *Store) afterSweep(ctx context.Context, scopes []core.ScopeID, prefix string, deleted int64, err error) {
	keys, owners := make([]core.RowKey, len(scopes)), make([]core.RowKey, len(scopes))
	for i, scope := range scopes {
		keys[i], owners[i] = core.EveryKeyWith(scope, prefix), core.WholeOwner(scope)
	}
	if errors.Is(err, ErrUnknownOutcome) {
		s.cache.Finish(s.cache.Begin(core.ToWrite, keys...), nil, err)
	}
	if err != nil && deleted == 0 {
		return
	}
	s.cache.Finish(s.cache.Begin(core.ToWrite, keys...), make([]core.Row, len(keys)), nil)
	if err == nil {
		s.fillGaps(ctx, owners)
		return
	}
	for _, k := range owners {
		s.fillGapLater(k) // the database may be away, and has had its timeout
	}
}

// Purge deletes all expired rows now, and returns how many. A store from [Open] does
// so by itself for those that expired over a day ago: see [WithPurgeInterval].
//
// A row must have expired by the clocks of both the store and the database, and one
// that is renewed meanwhile stays. Purge also deletes the batch records that no
// [Queue] has used for a week.
func (s *Store) Purge(ctx context.Context) (int64, error) {
	var n int64
	err := s.call(ctx, func() (err error) {
		if err = s.afterQueue(ctx, s.queue.Owners(func(core.ScopeID) bool { return true })...); err == nil {
			n, err = s.family.purge(ctx, s.sql, 0, nil)
		}
		return err
	})
	return n, opError("purge", err)
}

const (
	// purgeAge leaves a row for a write that is still waiting in a queue, for a Once that
	// must learn its outcome, and for a C++ zone that has it cached.
	purgeAge = 24 * time.Hour
	// purgePause is the mean time between the steps of a background purge.
	purgePause = 20 * time.Millisecond
)

func (f *family) purgeOld(ctx context.Context) error {
	client := f.db.NewClient().Background()
	if err := client.Ready(ctx); err != nil {
		return err
	}
	_, err := f.purge(ctx, client, purgeAge, func() { _ = sqlconn.Sleep(ctx, rand.N(2*purgePause)) }) // the next step sees ctx
	return err
}

func (f *family) purge(ctx context.Context, client *sqltable.Client, age time.Duration, pause func()) (int64, error) {
	n, err := client.Purge(ctx, f.now(), age, pause)
	if err != nil {
		return n, err
	}
	// The buckets have been purged, so this is no failure of the call.
	if err := client.PurgeReceipts(ctx); err != nil && ctx.Err() == nil {
		f.settings.log.WarnContext(ctx, "databucket: the old rows of databucket_receipts were not purged", "error", err)
	}
	return n, nil
}
