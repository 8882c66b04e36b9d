package writequeue

import (
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/asciikey"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/hashtable"
)

const (
	// writeSize is about the bytes of a write, without its text.
	writeSize = 200
	// extraRoomPerBucket gives writes that cannot merge 32 MB, or more under a higher limit.
	extraRoomPerBucket = 3200
	// exactWritesPerRow is how many writes a row keeps apart before they merge loosely.
	exactWritesPerRow = 64
)

// A backlog has the writes that a queue has accepted and not yet committed. It
// knows no SQL. Queue.mu guards all of it, except the first group of fields.
type backlog struct {
	rows     hashtable.Table[waitingRow]
	waiting  atomic.Int32 // len(owners)
	nonASCII atomic.Int32 // the rows whose keys are not ASCII
	match    func() core.Match
	cached   func(core.RowKey) core.Row
	now      func() int64

	largestLimit int // of the shares
	owners       map[core.ScopeID]*owner
	bots         map[core.ScopeID]map[*owner]int // for each client, how many bundles of each bot name it
	extraSize    int                             // the bytes of writes that could not merge
}

var nonASCIISeed = maphash.MakeSeed()

// find returns a row, or nil, and the hash that it has or would have.
func (b *backlog) find(k core.RowKey) (r *waitingRow, hash uint64, ascii bool) {
	hash, ascii, _ = asciikey.Hash(k.Key)
	if ascii = ascii && b.match() != core.Unsure; !ascii {
		hash = maphash.String(nonASCIISeed, k.Key)
	}
	hash ^= k.Scope.Hash()
	folds := ascii && b.match().Folds()
	return b.rows.Find(hash, func(r *waitingRow) bool {
		return r.Scope == k.Scope && (r.Key == k.Key || folds && r.ascii && asciikey.EqualFold(r.Key, k.Key))
	}), hash, ascii
}

// mayAffect is false only if no waiting write can change what the cache says of
// a key. It takes no lock.
func (b *backlog) mayAffect(scope core.ScopeID, key string, literal bool) bool {
	hash, _, dotted := asciikey.Hash(key)
	if dotted {
		key, _ = core.SplitKey(key, literal)
		hash, _, _ = asciikey.Hash(key)
	}
	if b.nonASCII.Load() != 0 {
		return true
	}
	if _, none := b.rows.First(hash ^ scope.Hash()); none {
		return false
	}
	r, _, _ := b.find(core.RowKey{Scope: scope, Key: key})
	return r != nil
}

func (b *backlog) extraRoom() int {
	return min(max(b.largestLimit, DefaultLimit), math.MaxInt/extraRoomPerBucket) * extraRoomPerBucket
}

// add takes one call of q, or refuses it and changes nothing.
func (b *backlog) add(q *Queue, w *write, at time.Time) error {
	r, hash, ascii := b.find(w.RowKey)
	isNew := r == nil || !r.open.has(w.Path) && !r.sealed.has(w.Path)
	if isNew && w.share.buckets >= w.share.config.Limit {
		return fmt.Errorf("%w: %d buckets have writes waiting", core.ErrQueueFull, w.share.buckets)
	}
	w.Value = strings.Clone(w.Value) // it may be cut from a far larger string
	w.extra = r != nil && r.open.has(w.Path)
	o := b.owners[w.Scope]
	if !w.extra || !b.merge(o.open, r.open, w) {
		if w.extra && b.extraSize >= b.extraRoom() {
			return fmt.Errorf("%w: writes that cannot merge have filled %d MB", core.ErrQueueFull, b.extraRoom()/1e6)
		}
		if o == nil {
			o = &owner{queue: q, scope: w.Scope}
			b.owners[w.Scope] = o
			b.waiting.Add(1)
		}
		if o.open == nil {
			o.open = &bundle{scope: w.Scope, since: at, first: w.place}
		}
		w.Key, w.Path = strings.Clone(w.Key), strings.Clone(w.Path)
		if r == nil {
			r = &waitingRow{RowKey: b.match().Canonical(w.RowKey), hash: hash, ascii: ascii}
			b.addRow(o, r)
		}
		b.addWrite(o, r, w)
	}
	if isNew {
		r.charge(w.Path, w.share)
	}
	o.open.count(w)
	if r.preview != nil {
		r.preview.apply(w)
	}
	return nil
}

func (b *backlog) addRow(o *owner, r *waitingRow) {
	b.rows.Add(r, func(r *waitingRow) uint64 { return r.hash })
	if r.ascii {
		return
	}
	if o.nonASCII == nil {
		o.nonASCII = map[*waitingRow]core.Outline{}
	}
	o.nonASCII[r] = b.match().OutlineOf(r.Key)
	b.nonASCII.Add(1)
}

func (b *backlog) addWrite(o *owner, r *waitingRow, w *write) {
	if r.open == nil {
		list := &rowWrites{row: r}
		if !w.overwrites() {
			if d := b.preview(w.RowKey, b.cached(w.RowKey)); d.Expires() != 0 && w.now <= int64(d.Expires()) {
				list.seen = d.Row()
			}
		}
		r.open, o.open.rows = list, append(o.open.rows, list)
	} else if w.extra && r.open.writes[len(r.open.writes)-1].now != w.now {
		b.pack(o.open, r.open)
	}
	list, index := r.open, len(r.open.writes)
	list.writes = append(list.writes, *w)
	switch {
	case !w.Nested():
		list.flat = true
	case list.paths == nil:
		list.paths = map[string]int{w.Path: index}
	default:
		list.paths[w.Path] = index
	}
	if !w.Nested() || w.op == opDelete {
		list.barrier = index + 1
	}
	for _, h := range w.Holds {
		if !slices.Contains(o.open.holds, h) {
			o.open.holds = append(o.open.holds, h)
		}
	}
	if w.Client != (core.ScopeID{}) && !slices.Contains(o.open.clients, w.Client) {
		o.open.clients = append(o.open.clients, w.Client)
		if b.bots[w.Client] == nil {
			b.bots[w.Client] = map[*owner]int{}
		}
		b.bots[w.Client][o]++
	}
	o.open.noteLast(r, w)
	if w.extra {
		b.charge(o.open, w.size())
	}
}

func (w *write) size() int { return writeSize + len(w.Key) + len(w.Path) + len(w.Value) }

// pack makes a row's writes small, once their second is over.
func (b *backlog) pack(open *bundle, list *rowWrites) {
	size := list.packed.size()
	for i := range list.writes {
		w := &list.writes[i]
		if w.extra {
			b.charge(open, -w.size())
		}
		if w.Nested() {
			list.paths[w.Path] = -1
		}
		list.packed.add(w)
	}
	b.charge(open, list.packed.size()-size)
	list.writes, list.barrier = make([]write, 0, 1), 0
}

func (b *backlog) charge(to *bundle, size int) {
	to.extraSize += size
	b.extraSize += size
}

// merge lets the last write to w's bucket absorb it, if the writes since allow that.
func (b *backlog) merge(open *bundle, list *rowWrites, w *write) bool {
	loose := list.packed.count+len(list.writes) >= exactWritesPerRow || b.extraSize > b.extraRoom()/4
	end := len(list.writes) - 1
	index := end
	if w.Nested() {
		index = list.paths[w.Path]
	}
	if index < 0 {
		return false
	}
	last := &list.writes[index]
	if last.Path != w.Path || index < end && (!loose || index < list.barrier || list.writes[end].now != last.now) {
		return false
	}
	others := open.lastOfNonASCII
	if !list.row.ascii {
		others = open.lastOfAny
	}
	// Over a write that may be to the same row, an increment can jump back, and
	// a write that overwrites can take the earlier one forward.
	jumps := others.write > last.place
	moves := jumps && last.overwrites() && w.overwrites()
	commutes := last.op == opIncr && w.op == opIncr && others.notIncr < last.place
	if jumps && (!loose || !moves && !commutes) {
		return false
	}
	size := len(last.Value)
	if !last.absorb(w, loose) {
		return false
	}
	if moves {
		last.place = w.place
		open.noteLast(list.row, last)
	}
	if last.extra {
		b.charge(open, len(last.Value)-size)
	}
	return true
}

// retire forgets an owner's sealed bundle. If that has committed, the cache must have it.
func (b *backlog) retire(o *owner) {
	for _, list := range o.sealed.rows {
		r := list.row
		r.sealed, r.preview = nil, nil
		if list.flat && !r.open.has("") {
			r.refund("")
		}
		for path := range list.paths {
			if !r.open.has(path) {
				r.refund(path)
			}
		}
		if r.open != nil {
			continue
		}
		b.rows.Remove(r.hash, r)
		if !r.ascii {
			delete(o.nonASCII, r)
			b.nonASCII.Add(-1)
		}
	}
	for _, client := range o.sealed.clients {
		bots := b.bots[client]
		if bots[o]--; bots[o] == 0 {
			delete(bots, o)
		}
		if len(bots) == 0 {
			delete(b.bots, client)
		}
	}
	b.extraSize -= o.sealed.extraSize
	o.sealed.retired.fire()
	o.sealed = nil
	if o.open == nil {
		delete(b.owners, o.scope)
		b.waiting.Add(-1)
	}
}
