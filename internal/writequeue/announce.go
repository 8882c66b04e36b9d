package writequeue

import (
	"errors"

	"github.com/databucket/databucket/internal/core"
)

// Around a batch's commit, the cache may or may not have its writes. This file tells
// Get enough to apply each exactly once: see bundle.mayBeIn.

var errAbandoned = errors.New("the write's queue has closed")

// announce tells each queue's Get what the batch is about to commit. It comes just
// before the COMMIT, since no earlier answer can have the batch's writes.
func (b *batch) announce(locked []*core.LockedRow) error {
	keys := map[*Queue][]core.RowKey{}
	for _, p := range b.parts {
		for _, list := range p.bundle.rows {
			keys[p.queue] = append(keys[p.queue], list.row.RowKey)
		}
	}
	b.listeners = make(map[*Queue]Listener, len(keys))
	for q, own := range keys {
		b.listeners[q] = q.host.Listen(own)
	}
	after := make(map[*rowWrites]core.Row, len(locked))
	for i, r := range locked {
		after[b.rows[i].rowWrites] = r.Draft.Row()
	}
	b.eachPart(func(p *part) { p.bundle.committing, p.bundle.after = b.listeners[p.queue], after })
	// A share that is abandoned from now on says that its writes may have committed.
	for s := range b.live {
		if s.abandoned.Load() {
			return errAbandoned
		}
	}
	return nil
}

// doubt tells Get that the batch's reply is lost. Its locks may be gone, so even the
// value that it would leave may be another write's.
func (b *batch) doubt() { b.eachPart(func(p *part) { p.bundle.after = nil }) }

// withdraw tells Get that what the batch has announced did not commit.
func (b *batch) withdraw() {
	if b.listeners != nil {
		b.eachPart(func(p *part) { p.bundle.committing = nil })
		b.stopListening()
	}
}

// eachPart calls visit under the lock of the part's queue.
func (b *batch) eachPart(visit func(*part)) {
	for _, p := range b.parts {
		p.queue.mu.Lock()
		visit(p)
		p.queue.mu.Unlock()
	}
}

func (b *batch) stopListening() {
	for _, l := range b.listeners {
		l.Stop()
	}
	b.listeners = nil
}
