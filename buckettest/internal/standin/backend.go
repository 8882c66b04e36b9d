package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/databucket/databucket/internal/core"
)

// A backend implements [core.Backend] for one store.
type backend struct {
	*Database
	expects bool         // or else it serves the store's own work, which no test can foresee
	counts  *core.Counts // guarded by mu
}

// Backends implements [core.StandIn].
func (d *Database) Backends() (calls, background core.Backend) {
	counts := new(core.Counts)
	return &backend{d, true, counts}, &backend{d, false, counts}
}

func (b *backend) Counts() core.Counts {
	b.mu.Lock()
	defer b.mu.Unlock()
	return *b.counts
}

// trip runs one trip to the database, and counts it.
func (b *backend) trip(ctx context.Context, workLocked func() error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counts.Queries++
	err := ctx.Err()
	if err == nil {
		err = workLocked()
	}
	if err != nil && !errors.Is(err, core.ErrNotOwner) {
		b.counts.Errors++
	}
	if errors.Is(err, core.ErrUnknownOutcome) {
		b.counts.UnknownOutcomes++
	}
	return err
}

func (b *backend) Get(ctx context.Context, k core.RowKey) (found core.Row, err error) {
	err = b.trip(ctx, func() error {
		if found = b.rows.row(k); !b.expects {
			return nil
		}
		s, err := b.beginLocked(madeCall{Get, core.Target{RowKey: k}})
		if err != nil {
			return err
		}
		found = s.rowLocked(k)
		return s.endLocked(nil, false)
	})
	return found, err
}

func (b *backend) GetMany(ctx context.Context, keys []core.RowKey) (rows []core.Row, err error) {
	rows = make([]core.Row, len(keys))
	for i, k := range keys {
		if rows[i], err = b.Get(ctx, k); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (b *backend) Load(ctx context.Context, scopes []core.ScopeID) (map[core.ScopeID][]core.KeyedRow, error) {
	found := map[core.ScopeID][]core.KeyedRow{}
	return found, b.trip(ctx, func() (failure error) {
		for _, scope := range scopes {
			if b.expects {
				s, err := b.beginLocked(madeCall{Load, core.Target{RowKey: core.WholeOwner(scope)}})
				if err == nil {
					err = s.endLocked(nil, false)
				}
				failure = cmp.Or(failure, err) // the others go on, since one query asks for them all
			}
			for k, r := range b.rows {
				if k.Scope == scope {
					found[scope] = append(found[scope], r)
				}
			}
		}
		return failure
	})
}

func (b *backend) Write(ctx context.Context, a *core.Attempt) (core.Row, error) {
	var s *session
	d := core.NewDraft(core.Row{}, a.Now)
	err := b.trip(ctx, func() (err error) {
		if s, err = b.beginLocked(madeCall{a.Call, a.Target}); err == nil {
			d.Replace(s.rowLocked(a.RowKey))
		}
		return b.checkHoldsLocked(a.Holds, err)
	})
	if err != nil {
		return core.Row{}, err
	}
	refusal := a.Edit(a, &d) // which may be the test's own function
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.checkHoldsLocked(a.Holds, s.endLocked([]core.KeyedRow{{RowKey: a.RowKey, Row: d.Row()}}, true)); err != nil {
		if b.counts.Errors++; errors.Is(err, core.ErrUnknownOutcome) {
			b.counts.UnknownOutcomes++
		}
		return core.Row{}, err
	}
	return d.Row(), refusal
}

// checkHoldsLocked returns a call's failure, or else that of its holds. It makes a
// test's ErrNotOwner the loss of the first of them.
func (b *backend) checkHoldsLocked(holds []*core.Hold, failure error) error {
	if errors.Is(failure, core.ErrNotOwner) && len(holds) > 0 {
		delete(b.tokens, holds[0].Scope)
		return fmt.Errorf("%w: %w", core.LostHoldError{Hold: holds[0]}, failure)
	}
	if lost := b.lostLocked(holds); failure == nil && len(lost) > 0 {
		return core.LostHoldError{Hold: lost[0]}
	}
	return failure
}

func (b *backend) lostLocked(holds []*core.Hold) []*core.Hold {
	return slices.DeleteFunc(slices.Clone(holds), func(h *core.Hold) bool { return b.tokens[h.Scope] == h.Token })
}

func (b *backend) FindLost(_ context.Context, holds []*core.Hold) ([]*core.Hold, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lostLocked(holds), nil
}

func (b *backend) TakeHolds(_ context.Context, scopes []core.ScopeID, choose func(core.ScopeID, uint64) uint64) (tokens []uint64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, scope := range scopes {
		b.tokens[scope] = choose(scope, b.tokens[scope])
		tokens = append(tokens, b.tokens[scope])
	}
	return tokens, nil
}

// A Mock never loses the reply to a batch, locks no row and refuses none.

func (*backend) CheckBatches(context.Context) (bool, error) { return true, nil }

func (b *backend) Batch(ctx context.Context, _ *core.Receipt, _ bool, body func(core.Tx) error) error {
	return b.Transact(ctx, body)
}

func (*backend) AddInPlace(context.Context, *core.Receipt, []core.Addition) (bool, error) {
	return false, nil
}

func (*backend) Outcome(context.Context, *core.Receipt) (bool, error) { return false, nil }

func (*backend) FindBusy(context.Context, []core.RowKey) (map[core.ScopeID]bool, error) {
	return nil, nil
}

func (*backend) Rehearse(context.Context, func(core.Tx) error) error { return nil }
