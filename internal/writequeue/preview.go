package writequeue

import (
	"fmt"

	"github.com/databucket/databucket/internal/core"
)

// MayAffect is false only if no waiting write can change what the cache says of a
// key. It takes no lock.
func (q *Queue) MayAffect(scope core.ScopeID, key string, literal bool) bool {
	return q.backlog.mayAffect(scope, key, literal)
}

// Get returns what the cache has for a key, with the waiting writes applied, each
// exactly once. known is false if that cannot be told without asking the database.
func (q *Queue) Get(t core.Target, now int64) (value string, ok, known bool) {
	// A batch cannot begin its commit, or leave the backlog, while we have the lock.
	q.mu.Lock()
	defer q.mu.Unlock()
	d := q.backlog.preview(t.RowKey, q.host.Cached(t.RowKey))
	d.Now = now
	value, ok = d.Get(t.Path)
	return value, ok, d.State() != core.Unknown
}

// List is Get for an owner's rows with a prefix, which cached must return whole.
// The rows are in no order, and some may be absent or have expired.
func (q *Queue) List(scope core.ScopeID, prefix string, cached func() ([]core.KeyedRow, error)) ([]core.KeyedRow, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	rows, err := cached()
	o, match := q.backlog.owners[scope], q.backlog.match()
	if err != nil || o == nil {
		return rows, err
	}
	places := make(map[core.RowKey]int, len(rows))
	for i, r := range rows {
		places[match.Canonical(r.RowKey)] = i
	}
	for _, b := range o.bundles() {
		for _, list := range b.rows {
			r := list.row
			if !r.ascii && o.nonASCII[r].MayStartWith(prefix) {
				return nil, fmt.Errorf("%w: a waiting write has a key that is not ASCII, and may have the prefix", core.ErrNotCached)
			}
			if _, listed := places[r.RowKey]; !listed && r.ascii && match.HasPrefix(r.Key, prefix) {
				for w := range list.all { // the first one spells a new key
					places[r.RowKey], rows = len(rows), append(rows, core.KeyedRow{RowKey: w.RowKey, Row: core.NoRow})
					break
				}
			}
		}
	}
	for i, r := range rows {
		if rows[i].Row = q.backlog.preview(r.RowKey, r.Row).Row(); rows[i].State == core.Unknown {
			return nil, fmt.Errorf("%w: the writes to %s cannot be applied just now", core.ErrNotCached, core.Quote(r.Key))
		}
	}
	return rows, nil
}

// A rowPreview is a row with its waiting writes applied. It is kept, so that a
// Get in each tick does not apply them all again.
type rowPreview struct {
	start      core.Row
	withSealed bool
	lostHolds  int
	draft      core.Draft
}

// apply leaves an unknown row unknown, unless w overwrites it.
func (p *rowPreview) apply(w *write) {
	if w.void() || core.KnownLost(w.Holds) != nil {
		return
	}
	if p.draft.State() == core.Unknown {
		if !w.overwrites() {
			return
		}
		p.draft.Replace(core.NoRow)
	}
	_, _ = w.applyTo(&p.draft) // a write that fails changes nothing; its batch reports it
}

// preview returns a row as it will be, given what the cache has. It is unknown if
// that cannot be told.
func (b *backlog) preview(k core.RowKey, cached core.Row) *core.Draft {
	r, _, ascii := b.find(k)
	o := b.owners[k.Scope]
	switch {
	case !ascii || o != nil && o.mayHaveOtherSpelling(k.Key):
		return &core.Draft{}
	case r == nil || r.sealed == nil && r.open == nil:
		return new(core.NewDraft(cached, 0))
	}
	start, withSealed := cached, r.sealed != nil
	if withSealed && o.sealed.mayBeIn(r.RowKey, cached) {
		// Of any value but the batch's own, nothing says whether it came after the commit.
		withSealed = false
		if cached != o.sealed.after[r.sealed] {
			start = core.UnknownRow
		}
	}
	lostHolds := o.sealed.lostHolds() + o.open.lostHolds()
	if p := r.preview; p == nil || p.start != start || p.withSealed != withSealed || p.lostHolds != lostHolds {
		r.preview = &rowPreview{start, withSealed, lostHolds, core.NewDraft(start, 0)}
		if withSealed {
			r.preview.applyAll(r.sealed, b.now)
		}
		if r.open != nil {
			r.preview.applyAll(r.open, b.now)
		}
	}
	return &r.preview.draft
}

// mayBeIn reports whether a row that was just read from the cache may have the bundle's
// writes already. Their commit can reach it by its own reply, or by any other.
func (b *bundle) mayBeIn(k core.RowKey, cached core.Row) bool {
	return b.committing != nil && k.Scope.CanCache() && (cached.State == core.Unknown || b.committing.MayHaveHeard(k))
}

func (p *rowPreview) applyAll(list *rowWrites, now func() int64) {
	list.restorePurged(&p.draft, now)
	for w := range list.all {
		p.apply(w)
	}
}

func (b *bundle) lostHolds() (n int) {
	if b == nil {
		return 0
	}
	for _, h := range b.holds {
		if h.Lost() {
			n++
		}
	}
	return n
}

func (o *owner) mayHaveOtherSpelling(key string) bool {
	for _, other := range o.nonASCII {
		if other.Fits(key) {
			return true
		}
	}
	return false
}
