package databucket

import (
	"context"
	"errors"
	"time"

	"github.com/databucket/databucket/internal/intercept"
)

// A change says what one call does to one row.
type change struct {
	call string // its name, as package intercept has it
	// edit defines the call. It may run several times, and the last counts.
	edit func(*draft, write) error
	// shortcut, unless nil, may do the same to a flat key without reading the row.
	// It returns the row as it now is, which may be unknown.
	shortcut func(*attempt) (after row, done bool, err error)
}

// An attempt is a change, with all that the store knows before it makes it.
type attempt struct {
	change
	write
	now    int64
	holds  []*hold
	loaded bool // the cache wants the whole row back
	guess  row  // from the cache, for the statement to check; unknown if there is none
}

// blind reports whether a statement may change the row without knowing it.
func (a *attempt) blind() bool { return !a.loaded && len(a.holds) == 0 }

// writeValue checks a write of one key, and makes it.
func (s *Store) writeValue(ctx context.Context, scope Scope, key, value string, opts []WriteOption, c change) error {
	return s.call(func() error {
		now := s.now()
		w, err := s.table.text.checkWrite(scope, key, value, forWrite(opts), now)
		if err == nil && c.call == intercept.SetIfAbsent {
			err = w.checkClaim(now)
		}
		if err != nil {
			return err
		}
		return s.writeThrough(ctx, attempt{change: c, write: w, now: now})
	})
}

// remove is writeValue for a deletion.
func (s *Store) remove(ctx context.Context, scope Scope, key string, opts []DeleteOption, c change) error {
	return s.call(func() error {
		t, err := s.table.text.checkKey(scope, key, forDelete(opts))
		if err != nil {
			return err
		}
		return s.writeThrough(ctx, attempt{change: c, write: write{target: t}, now: s.now()})
	})
}

// holdsForWrite returns the holds that a write to scope is bound to from now on,
// or ErrNotOwner. It never waits.
func (s *Store) holdsForWrite(scope Scope, unheld bool) ([]*hold, error) {
	if unheld {
		return nil, nil
	}
	holds := s.cache.holdsOn(scope)
	return holds, s.settings.checkWritable(scope, holds)
}

// stalledTurn is how long one write may keep the others to its row from starting.
const stalledTurn = 100 * time.Millisecond

// writeThrough runs a write, and then tells the cache what the row has become.
func (s *Store) writeThrough(ctx context.Context, a attempt) (err error) {
	if a.holds, err = s.holdsForWrite(a.scope, a.unheld); err != nil {
		return err
	}
	// The database takes writes to one row one at a time, but their replies do
	// not say in which order. If they overlapped all the time, a loaded owner's
	// key would never be known. Taking turns only avoids gaps: it guards nothing.
	if s.cache.isFilled(a.scope) {
		timeout := s.repo.db.pool.Timeout()
		defer s.turns.Wait(ctx, s.table.match.canonical(a.rowKey), min(stalledTurn, timeout/40), timeout/2)()
	}
	request := s.cache.beginWrite(a.rowKey)
	a.guess, a.loaded = s.cache.guess(a.rowKey)
	after, err := s.backend.write(ctx, a)
	// A write that was refused for what the row holds has still read it.
	refused := errors.Is(err, ErrPathConflict) || errors.Is(err, ErrNotInteger)
	if err != nil && (!refused || after.state == unknown) {
		s.cache.finish(request, nil, err)
		return err
	}
	s.fillGaps(ctx, s.cache.finish(request, []row{after}, nil))
	return err
}
