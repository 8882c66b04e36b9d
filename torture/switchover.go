package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
)

var errOldPrimary = errors.New("a store took an answer from the old primary")

// A switchover moves the address from a primary to its replica, and leaves the old
// one up. Its stores count, read, watch the count, and each have a player.
type switchover struct {
	*world
	pair *dbserver.Pair
	dsn  string // follows addr
	addr atomic.Pointer[string]
	fail context.CancelCauseFunc

	moved, over               atomic.Bool
	counted, refused, checked atomic.Int64
}

// A witness is one store of a switchover.
type witness struct {
	*switchover
	store  *databucket.Store
	reads  *databucket.Store // the same one, unless the flaw is oldReads
	player *databucket.Session
	watch  *databucket.Watch
	// A quiet store makes no call until the address has moved, and then reads for a
	// while before it writes. So no read-only error tells it of the move, and its
	// pool opens new connections beside its old ones.
	quiet bool
	// These count its reads, and its turns with the sword, since the move.
	readsSince, turns atomic.Int64
}

// quietReads is how many reads a quiet store makes before its first write.
const quietReads = 60

const witnesses = 8

func (w *world) checkSwitchover(ctx context.Context) (_ string, err error) {
	s := &switchover{world: w}
	if s.pair, err = dbserver.StartPair(ctx); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, s.pair.Stop()) }()
	s.addr.Store(&s.pair.Primary.Addr)
	network := "moving" + rand.Text()
	mysql.RegisterDialContext(network, func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", *s.addr.Load())
	})
	defer mysql.DeregisterDialContext(network)
	s.dsn = strings.Replace(s.pair.DSN, "@tcp(", "@"+network+"(", 1)
	ctx, s.fail = context.WithCancelCause(ctx)
	defer s.fail(nil)

	reader, err := s.open(ctx, s.dsn)
	if err != nil {
		return "", err
	}
	var all []*witness
	for i := range uint64(witnesses) {
		one, err := s.newWitness(ctx, databucket.Client(1+i), i >= 2)
		if err != nil {
			return "", err
		}
		all = append(all, one)
	}
	movedAt, err := s.play(ctx, all, reader)
	if err != nil {
		return "", err
	}
	for _, one := range all {
		if err := one.verify(ctx); err != nil {
			return "", err
		}
	}
	report := fmt.Sprintf("switchover: %d increments kept, %d refused as read-only, none failed afterwards; "+
		"%d reads, none older than the store's last read or write; %d watches never went back, and %d holds lasted",
		s.counted.Load(), s.refused.Load(), s.checked.Load(), witnesses, witnesses)
	if w.duration < time.Minute {
		return report, nil // a short run is spared the wait
	}
	err = s.awaitCount(ctx, func() (int64, bool, error) { return number(reader.Get(ctx, databucket.Global(), "n")) })
	return fmt.Sprintf("%s; a store that only reads had moved after %s", report, time.Since(movedAt).Round(time.Second)), err
}

// open returns a store that is closed when ctx ends.
func (s *switchover) open(ctx context.Context, dsn string) (*databucket.Store, error) {
	store, err := databucket.Open(ctx, dsn, databucket.WithLogger(nil), databucket.WithTimeout(calmTimeout),
		databucket.WithRefreshInterval(100*time.Millisecond), databucket.WithWatchInterval(40*time.Millisecond))
	if err == nil {
		context.AfterFunc(ctx, func() { _ = store.Close() }) // its servers are about to go
	}
	return store, err
}

func (s *switchover) newWitness(ctx context.Context, client databucket.Scope, quiet bool) (w *witness, err error) {
	w = &witness{switchover: s, quiet: quiet}
	if w.store, err = s.open(ctx, s.dsn); err != nil {
		return nil, err
	}
	if w.reads = w.store; s.flaw == oldReads {
		if w.reads, err = s.open(ctx, s.pair.DSN); err != nil {
			return nil, err
		}
	}
	if w.player, err = w.store.Enter(ctx, client); err != nil {
		return nil, err
	}
	w.watch, err = w.store.Watch(ctx, databucket.Global(), "n")
	return w, errors.Join(err, w.setSword(ctx, true))
}

func (w *witness) setSword(ctx context.Context, has bool) error {
	return w.player.Transact(ctx, func(tx *databucket.Tx) error {
		if has {
			return tx.Set(w.player.Scope(), "sword", "1")
		}
		return errOf(tx.Delete(w.player.Scope(), "sword"))
	})
}

// play returns when the address moved.
func (s *switchover) play(ctx context.Context, all []*witness, reader *databucket.Store) (movedAt time.Time, err error) {
	var players sync.WaitGroup
	for _, w := range all {
		read := func() (int64, bool, error) { return number(w.store.Get(ctx, databucket.Global(), "n")) }
		for _, step := range []step{w.count, w.tradeSword()} {
			players.Go(func() { w.repeat(ctx, quietReads, step) })
		}
		for _, step := range []step{w.follow("a read", read), w.follow("a read", read), w.follow("a read", read), w.follow("its watch", w.watched)} {
			players.Go(func() { w.repeat(ctx, 0, step) })
		}
	}
	await := func(n *atomic.Int64, more int64) error {
		goal := n.Load() + more
		return eventually(ctx, func() error {
			if _, _, err := reader.Get(ctx, databucket.Global(), "n"); err != nil || n.Load() < goal {
				return errors.Join(err, errors.New("the stores make no progress"))
			}
			return nil
		})
	}
	err = errors.Join(await(&s.counted, 20), s.pair.Demote(ctx), await(&s.refused, 20), s.pair.Promote(ctx))
	s.addr.Store(&s.pair.Replica.Addr)
	s.moved.Store(true)
	movedAt = time.Now()
	for _, w := range all {
		err = errors.Join(err, await(&w.turns, 4))
	}
	err = errors.Join(err, await(&s.counted, 100))
	s.over.Store(true)
	players.Wait()
	if ctx.Err() != nil {
		return movedAt, context.Cause(ctx)
	}
	return movedAt, err
}

// errNotWritten marks a write's failure, which is right until the address has moved.
var errNotWritten = errors.New("a write failed")

type step func(context.Context) error

func (w *witness) repeat(ctx context.Context, afterReads int64, step step) {
	for ; !w.over.Load() && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		moved := w.moved.Load()
		if w.quiet && (!moved || w.readsSince.Load() < afterReads) {
			continue
		}
		switch err := step(ctx); {
		case errors.Is(err, errNotWritten) && !moved:
			w.refused.Add(1)
		case err != nil:
			w.fail(fmt.Errorf("switchover, with the address moved: %t: %w", moved, err))
		}
	}
}

func (w *witness) count(ctx context.Context) error {
	wrote, err := w.store.Incr(ctx, databucket.Global(), "n", 1)
	if err != nil {
		return fmt.Errorf("%w: %w", errNotWritten, err)
	}
	w.counted.Add(1)
	read, _, err := number(w.reads.Get(ctx, databucket.Global(), "n"))
	if err == nil && read < wrote {
		return fmt.Errorf("%w: it counted to %d, and then read %d", errOldPrimary, wrote, read)
	}
	w.checked.Add(1)
	return err
}

// tradeSword gives the client's sword away or back. A refresh must not undo that.
func (w *witness) tradeSword() step {
	has := true
	return func(ctx context.Context) error {
		if err := w.setSword(ctx, !has); err != nil {
			return fmt.Errorf("%w: %w", errNotWritten, err)
		}
		has = !has
		refreshErr := w.store.Refresh(ctx)
		_, found, err := w.store.Get(ctx, w.player.Scope(), "sword")
		if err == nil && found != has {
			return fmt.Errorf("%w: after a refresh, %s has its sword: %t", errOldPrimary, w.player.Scope(), found)
		}
		w.checked.Add(1)
		if w.moved.Load() {
			w.turns.Add(1)
		}
		return errors.Join(refreshErr, err)
	}
}

func (w *witness) watched() (int64, bool, error) {
	text, ok := w.watch.Value()
	return number(text, ok, nil)
}

// follow wants the count never to go back.
func (w *witness) follow(what string, read func() (int64, bool, error)) step {
	var last int64
	return func(context.Context) error {
		n, _, err := read()
		if err == nil && n < last {
			return fmt.Errorf("%w: %s went back from %d to %d", errOldPrimary, what, last, n)
		}
		last = n
		w.checked.Add(1)
		if w.moved.Load() {
			w.readsSince.Add(1)
		}
		return err
	}
}

// verify wants the watch to catch up, and the hold to end when another store takes it.
func (w *witness) verify(ctx context.Context) error {
	next, err := w.open(ctx, w.dsn)
	if err != nil {
		return err
	}
	if err := errors.Join(w.awaitCount(ctx, w.watched), next.Acquire(ctx, w.player.Scope())); err != nil {
		return err
	}
	if err := w.setSword(ctx, true); !errors.Is(err, databucket.ErrNotOwner) {
		return errors.Join(fmt.Errorf("after the switchover, %w", errLateWrite), err)
	}
	return nil
}

func (s *switchover) awaitCount(ctx context.Context, read func() (int64, bool, error)) error {
	return eventually(ctx, func() error {
		if n, _, err := read(); n != s.counted.Load() {
			return errors.Join(err, fmt.Errorf("after the switchover a store has %d, and %d were counted", n, s.counted.Load()))
		}
		return nil
	})
}
