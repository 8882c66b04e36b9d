package databucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/intercept"
)

// A backend serves the calls that buckettest.Mock can expect. It is the
// repository, or under a Mock a standIn.
type backend interface {
	get(context.Context, rowKey) (row, error)
	getMany(context.Context, []rowKey) ([]row, error)
	load(context.Context, []Scope) (map[Scope][]keyedRow, error)
	// getAgain and loadAgain are reads that the store makes to fill its gaps.
	getAgain(context.Context, []rowKey) ([]row, error)
	loadAgain(context.Context, []Scope) (map[Scope][]keyedRow, error)
	write(context.Context, attempt) (row, error)
	takeHolds(context.Context, []Scope, *tokenSource) ([]uint64, error)
	findLost(context.Context, []*hold) ([]*hold, error)
}

func (r *repository) getAgain(ctx context.Context, keys []rowKey) ([]row, error) {
	return r.getMany(ctx, keys)
}

func (r *repository) loadAgain(ctx context.Context, scopes []Scope) (map[Scope][]keyedRow, error) {
	return r.load(ctx, scopes)
}

// A standIn tells a Mock each call, and applies the call to the rows that the Mock gives.
type standIn struct {
	db   intercept.Database[Scope]
	repo *repository // for its counters
}

type standInSession = intercept.Session[Scope]

func (m *standIn) begin(ctx context.Context, name string, t target) (standInSession, error) {
	if err := ctx.Err(); err != nil {
		return nil, m.repo.failed(err)
	}
	m.repo.client.Statements.Add(1)
	session, err := m.db.Begin(intercept.Call[Scope]{Name: name, Scope: t.scope, Key: t.key, Path: t.path})
	if err == nil {
		err = session.Refusal()
	}
	return session, m.repo.failed(err)
}

func fromMock(r intercept.Row[Scope]) row {
	if !r.Present {
		return row{state: absent}
	}
	return row{r.Value, r.Expires, present}
}

func toMock(k rowKey, r row) intercept.Row[Scope] {
	return intercept.Row[Scope]{Scope: k.scope, Key: k.key, Value: r.value, Expires: r.expires, Present: r.state == present}
}

// asLoss makes a Mock's ErrNotOwner the loss of the first of some holds.
func asLoss(err error, holds []*hold) error {
	if errors.Is(err, ErrNotOwner) && len(holds) > 0 {
		return fmt.Errorf("%w: %w", lostHoldError{holds[0]}, err)
	}
	return err
}

func (m *standIn) get(ctx context.Context, k rowKey) (row, error) {
	session, err := m.begin(ctx, intercept.Get, target{rowKey: k})
	if err != nil {
		return row{}, err
	}
	found := fromMock(session.Row(k.scope, k.key))
	return found, m.repo.failed(session.End(nil, false))
}

func (m *standIn) getMany(ctx context.Context, keys []rowKey) (rows []row, err error) {
	rows = make([]row, len(keys))
	for i, k := range keys {
		if rows[i], err = m.get(ctx, k); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (m *standIn) getAgain(_ context.Context, keys []rowKey) ([]row, error) {
	rows := make([]row, len(keys))
	for i, k := range keys {
		rows[i].state = absent
		for _, r := range m.db.Rows(k.scope) {
			if strings.EqualFold(r.Key, k.key) {
				rows[i] = fromMock(r)
			}
		}
	}
	return rows, nil
}

func (m *standIn) load(ctx context.Context, scopes []Scope) (map[Scope][]keyedRow, error) {
	var failure error
	for _, scope := range scopes {
		session, err := m.begin(ctx, intercept.Load, target{rowKey: wholeOwner(scope)})
		if err == nil {
			err = m.repo.failed(session.End(nil, false))
		}
		failure = cmp.Or(failure, err) // the others go on, since one query asks for them all
	}
	if failure != nil {
		return nil, failure
	}
	return m.loadAgain(ctx, scopes)
}

func (m *standIn) loadAgain(_ context.Context, scopes []Scope) (map[Scope][]keyedRow, error) {
	found := map[Scope][]keyedRow{}
	for _, scope := range scopes {
		for _, r := range m.db.Rows(scope) {
			found[scope] = append(found[scope], keyedRow{r.Key, fromMock(r)})
		}
	}
	return found, nil
}

func (m *standIn) write(ctx context.Context, a attempt) (row, error) {
	session, err := m.begin(ctx, a.call, a.target)
	if err != nil {
		return row{}, asLoss(err, a.holds)
	}
	d := draft{base: fromMock(session.Row(a.scope, a.key)), now: a.now}
	refusal := a.edit(&d, a.write)
	if err := session.End([]intercept.Row[Scope]{toMock(a.rowKey, d.row())}, true); err != nil {
		return row{}, asLoss(m.repo.failed(err), a.holds)
	}
	return d.row(), refusal
}

func (m *standIn) takeHolds(_ context.Context, scopes []Scope, source *tokenSource) ([]uint64, error) {
	tokens := make([]uint64, len(scopes))
	for i := range tokens {
		tokens[i] = source.next()
	}
	return tokens, nil
}

func (m *standIn) findLost(context.Context, []*hold) ([]*hold, error) { return nil, nil }

// around wraps a transaction's function. A lost hold shows only at the commit,
// so after that refusal the function still runs, and says which hold it was.
func (m *standIn) around(fn func(*Tx) error) func(*Tx) error {
	return func(tx *Tx) error {
		t := tx.sql
		session, refusal := m.begin(t.ctx, intercept.Transaction, target{})
		if refusal != nil && !errors.Is(refusal, ErrNotOwner) {
			return refusal
		}
		t.standIn = session
		own := fn(tx)
		switch {
		case refusal != nil:
			return errors.Join(own, asLoss(refusal, append(tx.holds, tx.readHolds...)))
		case own != nil || t.conn.Err() != nil:
			_ = session.End(nil, false) // the Mock reports what it missed
			return cmp.Or(own, t.conn.Err())
		}
		return nil
	}
}

// lockStandIn is lock under a Mock.
func (t *transaction) lockStandIn(keys []rowKey, rows []*lockedRow) {
	for i, k := range keys {
		rows[i] = &lockedRow{key: k, before: fromMock(t.standIn.Row(k.scope, k.key))}
	}
}

// finishStandIn is finish under a Mock.
func (t *transaction) finishStandIn(mustCommit bool, holds, readHolds []*hold) error {
	if mustCommit {
		holds = slices.Concat(holds, readHolds)
	}
	if err := cmp.Or(t.ctx.Err(), knownLost(holds)); err != nil {
		_ = t.standIn.End(nil, false) // the Mock reports what it missed
		return err
	}
	var changed []intercept.Row[Scope]
	for _, r := range t.rows {
		if r.changed() {
			changed = append(changed, toMock(r.key, r.draft.row()))
		}
	}
	return t.repo.failed(t.standIn.End(changed, mustCommit))
}
