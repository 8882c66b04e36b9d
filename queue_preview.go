package databucket

// A rowPreview is a row with its waiting writes applied. It is kept, so that a
// Get in each tick does not apply them all again.
type rowPreview struct {
	start      row
	withSealed bool
	draft      draft
}

// apply leaves an unknown row unknown, unless w overwrites it.
func (p *rowPreview) apply(w *queuedWrite) {
	if knownLost(w.holds) != nil {
		return
	}
	if p.draft.base.state == unknown {
		if !w.overwrites() {
			return
		}
		p.draft.base.state = absent
	}
	_, _ = w.applyTo(&p.draft) // a write that fails changes nothing; its batch reports it
}

// preview returns a row as it will be, given what the cache has. Its base is
// unknown if that cannot be told.
func (b *backlog) preview(k rowKey, cached row) *draft {
	r, _, ascii := b.find(k)
	o := b.owners[k.scope]
	switch {
	case !ascii || o != nil && o.mayHaveOtherSpelling(k.key):
		return &draft{}
	case r == nil:
		return &draft{base: cached}
	}
	start, withSealed := cached, r.sealed != nil
	if withSealed && r.sealed.mayBeIn(cached) {
		// Of any value but the batch's own, nothing says whether it came after the commit.
		withSealed = false
		if cached != r.sealed.after {
			start = row{}
		}
	}
	if p := r.preview; p == nil || p.start != start || p.withSealed != withSealed || o.sealed.hasLostHold() || o.open.hasLostHold() {
		r.preview = &rowPreview{start, withSealed, draft{base: start}}
		if withSealed {
			r.preview.applyAll(r.sealed)
		}
		if r.open != nil {
			r.preview.applyAll(r.open)
		}
	}
	return &r.preview.draft
}

// mayBeIn reports whether a row that was just read from the cache may have these
// writes already. Their commit can reach it by its own reply, or by any other.
func (r *rowWrites) mayBeIn(cached row) bool {
	return r.committing != nil && r.row.scope.CanCache() && (cached.state == unknown || r.committing.mayHaveHeard(r.row.rowKey))
}

func (p *rowPreview) applyAll(list *rowWrites) {
	for i := range list.writes {
		p.apply(&list.writes[i])
	}
}

func (b *bundle) hasLostHold() bool { return b != nil && knownLost(b.holds) != nil }

func (o *queuedOwner) mayHaveOtherSpelling(key string) bool {
	for _, other := range o.nonASCII {
		if other.fits(key) {
			return true
		}
	}
	return false
}
