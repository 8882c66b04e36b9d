package databucket

import (
	"context"
	"errors"
	"fmt"
	"strconv"
)

// DeletePrefix deletes the buckets that [Store.List] would yield, and returns
// how many there were. An empty prefix deletes the whole scope.
//
// Like DeleteInstance and Purge it works in small steps that each commit, so
// after an error the count says how far it got, and it can be run again.
func (s *Store) DeletePrefix(ctx context.Context, scope Scope, prefix string) (int64, error) {
	if err := s.checkPrefix(scope, prefix); err != nil {
		return 0, keyError("delete prefix", scope, prefix, err)
	}
	flight := s.cache.begin(writeFlight, rowKey{scope, everyKey})
	n, err := s.repo.deletePrefix(ctx, scope, prefix, s.now())
	s.cache.land(flight, outcomeOnly(err))
	s.recache(ctx, []Scope{scope}, err)
	return n, keyError("delete prefix", scope, prefix, err)
}

// DeleteInstance deletes every row of a zone instance that has ended, and
// returns how many were live. It refuses 0, which nearly every row has.
func (s *Store) DeleteInstance(ctx context.Context, instanceID uint16) (int64, error) {
	op := "delete instance " + strconv.Itoa(int(instanceID))
	if s.closed.Load() {
		return 0, opError(op, errStoreClosed)
	}
	if instanceID == 0 {
		return 0, opError(op, fmt.Errorf("%w: every bucket outside an instance has instance 0", ErrInvalidScope))
	}
	n, err := s.repo.deleteInstance(ctx, instanceID, s.now())
	loaded := s.cache.invalidate(func(scope Scope) bool { return scope.instance == instanceID }, errors.Is(err, ErrUnknownOutcome))
	s.recache(ctx, loaded, err)
	return n, opError(op, err)
}

// Purge deletes expired rows, and returns how many. Nothing else ever does, so
// run it now and then from one place. A row must have expired by the clocks of
// both the store and the database, and one that is renewed meanwhile stays.
func (s *Store) Purge(ctx context.Context) (int64, error) {
	if s.closed.Load() {
		return 0, opError("purge", errStoreClosed)
	}
	n, err := s.repo.purge(ctx, s.now())
	return n, opError("purge", err)
}

// outcomeOnly keeps just ErrUnknownOutcome: a sweep that failed in any other
// way may still have deleted rows, so the cache must treat it as done.
func outcomeOnly(err error) error {
	if errors.Is(err, ErrUnknownOutcome) {
		return err
	}
	return nil
}

// recache makes the reads of loaded owners free again after a good sweep.
// Without it they are still right: they ask the database until the next refresh.
func (s *Store) recache(ctx context.Context, scopes []Scope, sweepErr error) {
	if sweepErr == nil {
		_ = reread(ctx, s.holdings(scopes))
	}
}
