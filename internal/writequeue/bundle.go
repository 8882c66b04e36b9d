package writequeue

import (
	"slices"
	"time"

	"github.com/databucket/databucket/internal/core"
)

// An owner is a scope that has writes waiting. New writes join the open bundle.
// Once a batch has taken a bundle it is sealed, and the next one waits until it has
// committed. That keeps an owner's writes in order.
type owner struct {
	queue        *Queue
	scope        core.ScopeID
	sealed, open *bundle
	nonASCII     map[*waitingRow]core.Outline
	scheduled    bool // the sender has it: in a line, in a batch or set aside

	// While it is scheduled these are the sender's, and Queue.mu does not guard them.
	size    int // about how many rows' work it adds to a batch
	trouble trouble
}

// A bundle is writes of one owner that commit together, since merging has mixed their
// order. The writes of a sealed one never change.
type bundle struct {
	scope     core.ScopeID
	rows      []*rowWrites
	uses      []*use
	extraSize int
	since     time.Time
	first     uint64         // the place of its first write
	holds     []*core.Hold   // of all its writes
	clients   []core.ScopeID // likewise
	due       bool           // its delay is over, or a call waits for it

	// committing is set just before its batch's commit, and cleared if that fails.
	committing Listener
	after      map[*rowWrites]core.Row // as that commit leaves them; nil once its reply is lost

	retired event // it has left the backlog: each write has committed, or is dropped

	// Only the server knows which keys a key that is not ASCII equals. These are
	// the places of the last writes that a merge must therefore not jump over.
	lastOfAny, lastOfNonASCII lastPlaces
}

// A use is one share's writes in a bundle, as its flushes see them.
type use struct {
	share    *Share
	scope    core.ScopeID
	clients  []core.ScopeID // to which its writes were tied, if the scope is a bot
	first    uint64         // the place of its first write
	calls    int
	drops    []*drop
	reported event // each write has committed, or Dropped has heard of it
	flushes  int   // those that wait for it, and will report its drops
}

// useBy returns nil if the share has no write in b, or there is no b.
func (b *bundle) useBy(s *Share) *use {
	if b == nil {
		return nil
	}
	for _, u := range b.uses {
		if u.share == s {
			return u
		}
	}
	return nil
}

// count notes one call.
func (b *bundle) count(w *write) {
	u := b.useBy(w.share)
	if u == nil {
		u = &use{share: w.share, scope: b.scope, first: w.place}
		b.uses = append(b.uses, u)
	}
	u.calls++
	if w.Client != (core.ScopeID{}) && !slices.Contains(u.clients, w.Client) {
		u.clients = append(u.clients, w.Client)
	}
}

// lastPlaces tells increments from other writes, because increments can change places.
type lastPlaces struct{ write, notIncr uint64 }

// A waitingRow is a row that has writes waiting.
type waitingRow struct {
	core.RowKey // canonical
	hash        uint64
	ascii       bool

	sealed, open *rowWrites
	preview      *rowPreview // nil until Get needs it

	// Each bucket counts towards the limit of the share that has made it wait.
	flatBy  *Share
	pathsBy map[string]*Share
}

func (r *waitingRow) charge(path string, s *Share) {
	s.buckets++
	switch {
	case path == "":
		r.flatBy = s
	case r.pathsBy == nil:
		r.pathsBy = map[string]*Share{path: s}
	default:
		r.pathsBy[path] = s
	}
}

func (r *waitingRow) refund(path string) {
	if path == "" {
		r.flatBy.buckets--
		return
	}
	r.pathsBy[path].buckets--
	delete(r.pathsBy, path)
}

// rowWrites are one bundle's writes to one row, in order.
type rowWrites struct {
	row    *waitingRow
	packed packed  // those of earlier seconds
	writes []write // the rest, with which a new one may still merge
	flat   bool    // one of them is to the whole row
	// paths has the index of the last write to each path, or -1 if that is packed.
	paths map[string]int
	// barrier is the index after the last write that changes what other paths do:
	// a deletion, or a write to the whole row. No merge jumps over that write.
	barrier int

	// seen is the row as the first write found it, if that was known. It counts only
	// if the row expires and is purged while the writes wait.
	seen core.Row
}

// all yields the writes in order. A packed one is valid only until the next.
func (r *rowWrites) all(yield func(*write) bool) {
	for w := range r.packed.all {
		if !yield(w) {
			return
		}
	}
	for i := range r.writes {
		if !yield(&r.writes[i]) {
			return
		}
	}
}

// restorePurged gives the writes the row that they found, if that has expired and gone
// since. They would otherwise make a new one, which would never expire.
func (r *rowWrites) restorePurged(d *core.Draft, now func() int64) bool {
	purged := r.seen.State == core.Present && d.State() == core.Absent && r.seen.Expired(now())
	if purged {
		d.Replace(r.seen)
	}
	return purged
}

func (r *rowWrites) has(path string) bool {
	if r == nil || path == "" {
		return r != nil && r.flat
	}
	_, ok := r.paths[path]
	return ok
}

func (b *bundle) noteLast(r *waitingRow, w *write) {
	note := func(last *lastPlaces) {
		last.write = w.place
		if w.op != opIncr {
			last.notIncr = w.place
		}
	}
	note(&b.lastOfAny)
	if !r.ascii {
		note(&b.lastOfNonASCII)
	}
}

// forgetSeen follows a drop. A row that the open writes have seen may have been the dropped write's.
func (o *owner) forgetSeen() {
	if o.open == nil {
		return
	}
	for _, list := range o.open.rows {
		if list.row.sealed != nil {
			list.seen, list.row.preview = core.UnknownRow, nil
		}
	}
}

// seal gives an owner a bundle for a batch, unless it has one from a batch that failed.
func (o *owner) seal() {
	if o.sealed == nil && o.open != nil {
		o.sealed, o.open = o.open, nil
		for _, list := range o.sealed.rows {
			list.row.sealed, list.row.open, list.row.preview = list, nil, nil
		}
	}
}

// An event happens once. Queue.mu guards it.
type event struct {
	happened bool
	done     chan struct{} // nil until somebody waits
}

func (e *event) fire() {
	if e.happened = true; e.done != nil {
		close(e.done)
	}
}

// await is for an event that has not happened.
func (e *event) await() <-chan struct{} {
	if e.done == nil {
		e.done = make(chan struct{})
	}
	return e.done
}

// bundles returns the one or two that an owner has, in order.
func (o *owner) bundles() []*bundle {
	return slices.DeleteFunc([]*bundle{o.sealed, o.open}, func(b *bundle) bool { return b == nil })
}
