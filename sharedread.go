package databucket

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
)

// maxSharedReads keeps a shared query far below any packet limit.
const maxSharedReads = 256

// sharedReads gathers the reads that find every connection busy, from all the
// forks of a store, and sends them as one query on the next free connection.
//
// A batch is closed before its query is sent, so no read is answered by a
// query older than itself. Only plain keys come here, and no table rejects
// those, so one caller's key cannot fail another's read.
type sharedReads struct {
	mu       sync.Mutex
	waiting  []*sharedRead
	gathered bool // a sender is waiting for a connection, and will take them
}

type sharedRead struct {
	ctx  context.Context
	repo *repository
	key  rowKey
	done chan struct{}
	row  row
	err  error
}

func (s *sharedReads) read(ctx context.Context, repo *repository, key rowKey) (row, error) {
	ctx, cancel := context.WithTimeout(ctx, repo.timeout)
	defer cancel()
	r := &sharedRead{ctx: ctx, repo: repo, key: key, done: make(chan struct{})}
	s.mu.Lock()
	s.waiting = append(s.waiting, r)
	s.summon(repo.pool)
	s.mu.Unlock()
	select {
	case <-r.done:
		return r.row, r.err
	case <-ctx.Done():
		return row{}, fmt.Errorf("waiting for a shared read: %w", ctx.Err())
	case <-repo.life.Done():
		return row{}, repo.life.Err()
	}
}

// summon starts a sender if reads are waiting for none. It needs s.mu.
func (s *sharedReads) summon(p *pool) {
	if len(s.waiting) > 0 && !s.gathered {
		s.gathered = p.spawn(func() { s.send(p) })
	}
}

// send runs under the pool's context, so no caller's cancellation stops it.
func (s *sharedReads) send(p *pool) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-p.life.Done():
		return
	}
	s.mu.Lock()
	batch := slices.DeleteFunc(s.waiting, func(r *sharedRead) bool { return r.ctx.Err() != nil })
	n := min(len(batch), maxSharedReads)
	batch, s.waiting, s.gathered = batch[:n], slices.Clone(batch[n:]), false
	s.summon(p)
	s.mu.Unlock()
	if n == 0 {
		return
	}
	keys := make([]rowKey, n)
	for i, r := range batch {
		keys[i] = r.key
	}
	ctx, cancel := p.bound(p.life)
	defer cancel()
	rows, err := batch[0].repo.selectMany(ctx, keys)
	for i, r := range batch {
		r.row, r.err = rows[i], err
		close(r.done)
	}
	// Callers in a loop are about to read again. If the connection were free by
	// then, the first of them would take it for a query of one.
	runtime.Gosched()
}
