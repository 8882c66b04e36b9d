package standin

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/core"
)

// A tx implements [core.Tx]. It takes no locks: if a row has changed by its commit, it runs again.
type tx struct {
	*backend
	ctx     context.Context
	session *session       // nil for the store's own work
	refusal error          // a lost hold, which shows only at the commit
	held    []core.ScopeID // the acquired owners that it has locked

	locked     map[core.RowKey]*core.LockedRow
	mustCommit bool
	ended      bool
	err        error
}

var errConflict = errors.New("another call has changed a row")

func (b *backend) Transact(ctx context.Context, body func(core.Tx) error) error {
	start := tx{backend: b, ctx: ctx}
	err := b.trip(ctx, func() (err error) {
		if b.expects {
			start.session, err = b.beginLocked(madeCall{Name: Transaction})
		}
		if errors.Is(err, core.ErrNotOwner) {
			start.refusal, err = err, nil
		}
		return err
	})
	for err == nil {
		t := start
		t.locked = map[core.RowKey]*core.LockedRow{}
		err = body(&t)
		if err = cmp.Or(err, t.err); !errors.Is(err, errConflict) {
			if t.refusal != nil && !t.ended && len(t.held) > 0 { // it gave up before a commit could tell the store
				b.TakeHold(t.held[0])
			}
			return t.end(err)
		}
		err = nil
	}
	return err
}

// end follows a run that may not have reached its commit.
func (t *tx) end(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.ended || t.session == nil:
	case errors.Is(t.err, core.ErrAgain): // the expectation is the next run's
		t.calls = slices.Insert(t.calls, 0, t.session.call)
	case t.refusal != nil:
		return errors.Join(err, t.refusal)
	default:
		_ = t.session.endLocked(nil, false) // the Mock reports what it missed
	}
	return err
}

func (t *tx) Lock(keys []core.RowKey, now int64) ([]*core.LockedRow, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rows := make([]*core.LockedRow, len(keys))
	for i, k := range keys {
		if t.locked[keyOf(k)] == nil {
			if t.session != nil {
				t.session.rowLocked(k)
			}
			if t.tokens[k.Scope] != 0 {
				t.held = append(t.held, k.Scope)
			}
			before := t.rows.row(k)
			t.locked[keyOf(k)] = &core.LockedRow{Key: cmp.Or(t.rows[keyOf(k)].RowKey, k), Before: before, Draft: core.NewDraft(before, now)}
		}
		rows[i] = t.locked[keyOf(k)]
	}
	return rows, t.err
}

func (t *tx) Keys(scope core.ScopeID, prefix string) (keys []core.RowKey, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.session != nil {
		for _, b := range t.session.call.Buckets {
			k, _ := t.placeLocked(b)
			t.session.rowLocked(k)
		}
	}
	all := maps.Clone(t.rows)
	for _, r := range t.locked {
		all.store(r.Key, core.Stored("", 0))
	}
	for k, r := range all {
		if k.Scope == scope && core.Folded.HasPrefix(k.Key, prefix) {
			keys = append(keys, r.RowKey)
		}
	}
	slices.SortFunc(keys, func(a, b core.RowKey) int { return strings.Compare(strings.ToUpper(a.Key), strings.ToUpper(b.Key)) })
	return keys, t.err
}

func (t *tx) Commit(holds, readHolds []*core.Hold, last func() error) error {
	var changed []core.KeyedRow
	for _, r := range t.locked {
		if r.Changed() {
			changed = append(changed, core.KeyedRow{RowKey: r.Key, Row: r.Draft.Row()})
		}
	}
	commits := t.mustCommit || len(changed) > 0
	if commits || t.refusal != nil {
		holds = slices.Concat(holds, readHolds)
	}
	if err := cmp.Or(t.err, last()); err != nil {
		return err
	}
	return t.trip(t.ctx, func() error {
		if err := t.checkHoldsLocked(holds, t.refusal); err != nil {
			t.ended = true
			return err
		}
		for k, r := range t.locked {
			if t.rows.row(k) != r.Before {
				return errConflict
			}
		}
		if t.ended = true; t.session != nil {
			return t.session.endLocked(changed, commits)
		}
		for _, r := range changed {
			t.rows.store(r.RowKey, r.Row)
		}
		return nil
	})
}

func (t *tx) Exec(query string, args ...any) (sql.Result, error) {
	t.mustCommit = true
	result, err := t.game.ExecContext(t.ctx, query, args...)
	return result, t.Fail(err)
}

func (t *tx) Select(dest any, query string, args ...any) error {
	t.mustCommit = true
	return t.Fail(t.game.SelectContext(t.ctx, dest, query, args...))
}

func (t *tx) Top(core.Kind, string, int, int64) ([]core.KeyedRow, error) {
	return nil, t.Fail(t.unsupported())
}

func (t *tx) Rank(core.RowKey, int64) (int, error) { return 0, t.Fail(t.unsupported()) }

func (t *tx) KeepAbsent() error { return t.err }

func (t *tx) Renew(...*core.LockedRow) error { return t.err }

func (*tx) Fence() {}

func (t *tx) Err() error { return t.err }

func (t *tx) Fail(err error) error {
	t.err = cmp.Or(t.err, err)
	return t.err
}
