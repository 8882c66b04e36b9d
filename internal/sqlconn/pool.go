// Package sqlconn sends statements to MySQL or MariaDB so that each one ends in
// time, and in one of three ways: it happened, it did not, or its outcome is
// [ErrUnknownOutcome]. It repeats what is safe to repeat, and takes no answer
// from a server that another has replaced: see [primary].
//
// A statement whose caller has given up keeps its place in the pool until the
// server answers, so callers with short deadlines cannot pile statements up in
// the server. The one exception is small and bounded: see [lease.quickRead].
package sqlconn

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
)

// A Pool is the connections that some clients share.
type Pool struct {
	db      *sqlx.DB
	timeout time.Duration
	dialed  bool // false if the caller made db, so that we do not control its sessions
	waits   lockWaits
	// profile is nil until Dial or Examine has asked the server about itself.
	profile atomic.Pointer[profile]
	primary primary
	clock   clock
	guests  guestBook

	// seats has room for a token for each connection. Waiting here and not in
	// database/sql lets waiting reads go together. It is nil if db has no limit.
	seats  chan struct{}
	parked atomic.Int64 // seats set aside because the server refuses more connections
	// sharing has a token for each shared read. They get half of the connections:
	// fewer and larger queries cost the server less, and writes keep the other half.
	sharing chan struct{}
	gate    gate

	opened            time.Time
	noQuickReadsUntil atomic.Int64 // a time.Duration since opened

	life  context.Context // ends with Close
	end   context.CancelFunc
	mu    sync.Mutex // orders spawn and Close
	tasks sync.WaitGroup
}

// Borrow uses a pool that stays the caller's: Close leaves it open.
func Borrow(db *sql.DB, timeout time.Duration) *Pool {
	p := &Pool{db: sqlx.NewDb(db, "mysql"), timeout: timeout, opened: time.Now()}
	p.life, p.end = context.WithCancel(context.Background())
	if n := db.Stats().MaxOpenConnections; n > 0 {
		p.seats, p.sharing = make(chan struct{}, n), make(chan struct{}, max(2, n/2))
	}
	return p
}

func (p *Pool) borrowed() bool { return !p.dialed }

// hasGuests reports a borrowed pool that has been examined.
func (p *Pool) hasGuests() bool { return p.borrowed() && p.profile.Load() != nil }

// Size is the most connections that the pool uses at once, or 0 if there is no limit.
func (p *Pool) Size() int {
	if p.dialed {
		return cap(p.seats)
	}
	// Its owner may have changed the limit since Borrow.
	limit := p.db.Stats().MaxOpenConnections
	if limit == 0 || p.seats != nil && cap(p.seats) < limit {
		return cap(p.seats)
	}
	return limit
}

// DB is for code that needs a *sql.DB, such as the migrations. Its sessions are
// set up as the pool's are, but its statements have no timeout and take no seat.
func (p *Pool) DB() *sql.DB { return p.db.DB }

// Timeout is how long one statement may take, with its wait for a connection.
func (p *Pool) Timeout() time.Duration { return p.timeout }

// Closed reports whether Close has begun.
func (p *Pool) Closed() bool { return p.life.Err() != nil }

// Close interrupts whatever is still running.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.end()
	p.mu.Unlock()
	p.tasks.Wait()
	if p.borrowed() {
		return nil
	}
	return p.db.Close()
}

// spawn runs a task in the background. Close waits for those begun before it.
func (p *Pool) spawn(task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Closed() {
		go task()
	} else {
		p.tasks.Go(task)
	}
}

// trySeat succeeds if a connection is free now.
func (p *Pool) trySeat() bool {
	if p.seats == nil {
		return true
	}
	select {
	case p.seats <- struct{}{}:
		return true
	default:
		return false
	}
}

// takeSeat waits until a connection is free.
func (p *Pool) takeSeat(ctx context.Context, deadline time.Time) error {
	if p.trySeat() {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	select {
	case p.seats <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for a connection: %w", ctx.Err())
	case <-p.life.Done():
		return p.life.Err()
	}
}

func (p *Pool) freeSeat() {
	if p.seats != nil {
		<-p.seats
	}
}

// parkTime is how long the pool stays smaller after the server refused a connection.
const parkTime = 5 * time.Second

// shrink takes a free seat out of use for a while, unless it is the last. Then
// callers queue for the connections that we have, and do not keep asking for more.
func (p *Pool) shrink() {
	if p.parked.Add(1) >= int64(cap(p.seats)) || !p.trySeat() {
		p.parked.Add(-1)
		return
	}
	p.spawn(func() {
		_ = Sleep(p.life, parkTime) // or until Close
		p.parked.Add(-1)
		p.freeSeat()
	})
}

// Sleep waits for d, or fails when ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
