package databucket

import (
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/asciikey"
	"github.com/databucket/databucket/internal/hashtable"
)

const (
	// queuedWriteSize is about the bytes of a queuedWrite, without its text.
	queuedWriteSize = 200
	// extraRoomPerBucket gives writes that cannot merge 16 MB, or more under a higher limit.
	extraRoomPerBucket = 1600
	// exactWritesPerRow is how many writes a row keeps apart before they merge loosely.
	exactWritesPerRow = 64
)

// A backlog has the writes that a queue has accepted and not yet committed. It
// knows no SQL. Queue.mu guards all of it, except what mayAffect reads.
type backlog struct {
	rows     hashtable.Table[queuedRow]
	nonASCII atomic.Int32 // the rows whose keys are not ASCII
	match    keyMatch

	limit     int
	owners    map[Scope]*queuedOwner
	buckets   int // those with writes waiting
	calls     int
	extraSize int // the bytes of writes that could not merge
	lastPlace uint64
}

// A queuedOwner is a scope that has writes waiting. New writes join the open
// bundle. Once a batch has taken a bundle it is sealed, and the next one waits
// until it has committed. That keeps an owner's writes in order.
type queuedOwner struct {
	scope        Scope
	sealed, open *bundle
	nonASCII     map[*queuedRow]outline

	reporting *bundle // it has ended, and Dropped is being told of it
	scheduled bool    // it is in line for a batch, in one, or waiting to try again
	trouble   trouble
}

// A bundle is writes of one owner that commit together, since merging has mixed their order.
type bundle struct {
	rows      []*rowWrites
	calls     int
	extraSize int
	since     time.Time
	holds     []*hold // of all its writes
	clients   []Scope // likewise
	due       bool    // its delay is over, or a Flush waits for it

	// Only the server knows which keys a key that is not ASCII equals. These are
	// the places of the last writes that a merge must therefore not jump over.
	lastOfAny, lastOfNonASCII lastPlaces
}

// lastPlaces tells increments from other writes, because increments can change places.
type lastPlaces struct{ write, notIncr uint64 }

// A queuedRow is a row that has writes waiting.
type queuedRow struct {
	rowKey // canonical
	hash   uint64
	ascii  bool

	sealed, open *rowWrites
	preview      *rowPreview // nil until Get needs it
}

// rowWrites are one bundle's writes to one row, in order.
type rowWrites struct {
	row    *queuedRow
	writes []queuedWrite
	flat   bool           // one of them is to the whole row
	paths  map[string]int // the index of the last write to each path
	// barrier is the index after the last write that changes what other paths do:
	// a deletion, or a write to the whole row. No merge jumps over that write.
	barrier int

	// committing is set just before its batch's commit, and cleared if that fails.
	committing *listener
	after      row // as that commit leaves it; unknown once its reply is lost
}

func (r *rowWrites) has(path string) bool {
	if r == nil || path == "" {
		return r != nil && r.flat
	}
	_, ok := r.paths[path]
	return ok
}

var nonASCIISeed = maphash.MakeSeed()

// find returns a row, or nil, and the hash that it has or would have.
func (b *backlog) find(k rowKey) (r *queuedRow, hash uint64, ascii bool) {
	hash, ascii, _ = asciikey.Hash(k.key)
	if ascii = ascii && b.match != matchUnknown; !ascii {
		hash = maphash.String(nonASCIISeed, k.key)
	}
	hash ^= hashOfScope(k.scope)
	folds := ascii && b.match == matchFolded
	return b.rows.Find(hash, func(r *queuedRow) bool {
		return r.scope == k.scope && (r.key == k.key || folds && r.ascii && asciikey.EqualFold(r.key, k.key))
	}), hash, ascii
}

// mayAffect is false only if no waiting write can change what the cache says of
// a key. It takes no lock.
func (b *backlog) mayAffect(scope Scope, key string, literal bool) bool {
	hash, _, dotted := asciikey.Hash(key)
	if dotted {
		key, _ = splitKey(key, literal)
		hash, _, _ = asciikey.Hash(key)
	}
	if b.nonASCII.Load() != 0 {
		return true
	}
	if _, none := b.rows.First(hash ^ hashOfScope(scope)); none {
		return false
	}
	r, _, _ := b.find(rowKey{scope, key})
	return r != nil
}

func (b *backlog) extraRoom() int {
	return min(max(b.limit, defaultQueueLimit), math.MaxInt/extraRoomPerBucket) * extraRoomPerBucket
}

// add takes one call, or refuses it and changes nothing.
func (b *backlog) add(w *queuedWrite, at time.Time) error {
	r, hash, ascii := b.find(w.rowKey)
	isNew := r == nil || !r.open.has(w.path) && !r.sealed.has(w.path)
	if isNew && b.buckets >= b.limit {
		return fmt.Errorf("%w: %d buckets have writes waiting", ErrQueueFull, b.buckets)
	}
	w.value = strings.Clone(w.value) // it may be cut from a far larger string
	b.lastPlace++
	w.place, w.extra = b.lastPlace, r != nil && r.open.has(w.path)
	o := b.owners[w.scope]
	if !w.extra || !b.merge(o.open, r.open, w) {
		if w.extra && b.extraSize >= b.extraRoom() {
			return fmt.Errorf("%w: writes that cannot merge have filled %d MB", ErrQueueFull, b.extraRoom()/1e6)
		}
		if o == nil {
			o = &queuedOwner{scope: w.scope}
			b.owners[w.scope] = o
		}
		if o.open == nil {
			o.open = &bundle{since: at}
		}
		w.key, w.path = strings.Clone(w.key), strings.Clone(w.path)
		if r == nil {
			r = &queuedRow{rowKey: b.match.canonical(w.rowKey), hash: hash, ascii: ascii}
			b.addRow(o, r)
		}
		b.addWrite(o, r, w)
	}
	if isNew {
		b.buckets++
	}
	b.calls++
	o.open.calls++
	if r.preview != nil {
		r.preview.apply(w)
	}
	return nil
}

func (b *backlog) addRow(o *queuedOwner, r *queuedRow) {
	b.rows.Add(r, func(r *queuedRow) uint64 { return r.hash })
	if r.ascii {
		return
	}
	if o.nonASCII == nil {
		o.nonASCII = map[*queuedRow]outline{}
	}
	o.nonASCII[r] = outlineOf(r.key)
	b.nonASCII.Add(1)
}

func (b *backlog) addWrite(o *queuedOwner, r *queuedRow, w *queuedWrite) {
	if r.open == nil {
		r.open = &rowWrites{row: r}
		o.open.rows = append(o.open.rows, r.open)
	}
	list, index := r.open, len(r.open.writes)
	list.writes = append(list.writes, *w)
	switch {
	case !w.nested():
		list.flat = true
	case list.paths == nil:
		list.paths = map[string]int{w.path: index}
	default:
		list.paths[w.path] = index
	}
	if !w.nested() || w.kind == queuedDelete {
		list.barrier = index + 1
	}
	for _, h := range w.holds {
		if !slices.Contains(o.open.holds, h) {
			o.open.holds = append(o.open.holds, h)
		}
	}
	if w.client != (Scope{}) && !slices.Contains(o.open.clients, w.client) {
		o.open.clients = append(o.open.clients, w.client)
	}
	o.open.noteLast(r, w)
	if w.extra {
		b.charge(o.open, queuedWriteSize+len(w.key)+len(w.path)+len(w.value))
	}
}

func (b *backlog) charge(to *bundle, size int) {
	to.extraSize += size
	b.extraSize += size
}

func (b *bundle) noteLast(r *queuedRow, w *queuedWrite) {
	note := func(last *lastPlaces) {
		last.write = w.place
		if w.kind != queuedIncr {
			last.notIncr = w.place
		}
	}
	note(&b.lastOfAny)
	if !r.ascii {
		note(&b.lastOfNonASCII)
	}
}

// merge lets the last write to w's bucket absorb it, if the writes since allow that.
func (b *backlog) merge(open *bundle, list *rowWrites, w *queuedWrite) bool {
	loose := len(list.writes) >= exactWritesPerRow || b.extraSize > b.extraRoom()/4
	end := len(list.writes) - 1
	index := end
	if w.nested() {
		index = list.paths[w.path]
	}
	last := &list.writes[index]
	if last.path != w.path || index < end && (!loose || index < list.barrier || list.writes[end].now != last.now) {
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
	commutes := last.kind == queuedIncr && w.kind == queuedIncr && others.notIncr < last.place
	if jumps && (!loose || !moves && !commutes) {
		return false
	}
	size := len(last.value)
	if !last.absorb(w, loose) {
		return false
	}
	if moves {
		last.place = w.place
		open.noteLast(list.row, last)
	}
	if last.extra {
		b.charge(open, len(last.value)-size)
	}
	return true
}

// seal gives an owner a bundle for a batch, unless it has one from a batch that failed.
func (o *queuedOwner) seal() {
	if o.sealed == nil {
		o.sealed, o.open = o.open, nil
		for _, list := range o.sealed.rows {
			list.row.sealed, list.row.open, list.row.preview = list, nil, nil
		}
	}
}

// retire forgets an owner's sealed bundle. If that has committed, the cache must have it.
func (b *backlog) retire(o *queuedOwner) {
	for _, list := range o.sealed.rows {
		r := list.row
		r.sealed, r.preview = nil, nil
		if list.flat && !r.open.has("") {
			b.buckets--
		}
		for path := range list.paths {
			if !r.open.has(path) {
				b.buckets--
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
	b.calls -= o.sealed.calls
	b.extraSize -= o.sealed.extraSize
	o.sealed = nil
}
