package databucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/writequeue"
)

// A Session is one visit of a client, bot or zone to this store. It is a hold (see
// [Store.Acquire]) and a share of a [Queue]. It is safe for concurrent use.
//
// Get, List, Set, Incr and Delete never wait, so a tick can call them. The writes are
// queued, and the reads show them. Use Transact and Once for things of value.
//
// A session ends when it leaves, when its owner enters again, here or in any other
// zone, and when the store unloads the owner or closes. From then on each of its
// reads and writes is [ErrNotOwner], even if the store holds the owner again.
type Session struct {
	store *Store
	scope Scope
	queue *Queue
	hold  *core.Hold
	visit writequeue.Visit
	end   context.CancelCauseFunc
}

// Enter acquires an owner that arrives, and begins its visit. It ends the owner's earlier
// session, in any store. If that was in this store, its accepted writes commit first.
//
// When many arrive at once they take turns. That may take longer than the timeout, for
// as long as the database is answering them.
func (s *Store) Enter(ctx context.Context, scope Scope) (session *Session, err error) {
	err = s.load(ctx, "enter", []Scope{scope}, func([]core.ScopeID) error {
		return s.family.arrivals.WhileMoving(ctx, func(ctx context.Context) error {
			session, err = s.enter(ctx, scope)
			return err
		})
	})
	return session, err
}

func (s *Store) enter(ctx context.Context, scope Scope) (*Session, error) {
	earlier, finish, err := s.sessions.beginEnter(ctx, scope)
	if err != nil {
		return nil, err
	}
	var session *Session
	defer func() { finish(session) }()
	if earlier != nil {
		earlier.end(core.NotOwner("the session has ended, because " + scope.String() + " has entered again"))
	}
	ids := []core.ScopeID{scope.of}
	drain, cancel := context.WithTimeout(ctx, s.timeout())
	defer cancel()
	if err := s.queue.Drain(drain, s.cache.WithBots(ids)); err != nil {
		return nil, err
	}
	if err := s.acquireInTurn(ctx, ids); err != nil {
		return nil, err
	}
	hold := s.cache.Pin(scope.of)
	if hold == nil {
		return nil, core.NotOwner(scope.String() + " was unloaded, or acquired by another zone, while it entered")
	}
	if scope.Kind() == KindClient {
		s.sessions.hasClients.Store(true)
	}
	session = &Session{store: s, scope: scope, hold: hold, queue: s.sessions.sharedQueue(s)}
	session.visit.Life, session.end = context.WithCancelCause(hold.Life())
	return session, nil
}

// Scope returns the session's owner.
func (s *Session) Scope() Scope { return s.scope }

// Done returns a channel that is closed when the session has ended. The store learns that
// another zone has the owner from its next write to it, or the next refresh.
func (s *Session) Done() <-chan struct{} { return s.visit.Life.Done() }

// Err is nil until the session has ended. Then it is [ErrNotOwner], and says why.
func (s *Session) Err() error {
	if s.visit.Life.Err() == nil {
		return nil
	}
	return context.Cause(s.visit.Life)
}

// Get is [Queue.Get] for the session's owner.
func (s *Session) Get(key string, opts ...ReadOption) (value string, ok bool, err error) {
	value, ok, err = s.queue.Get(s.scope, key, opts...)
	if s.visit.Life.Err() != nil { // checked last, or the value could be a later visit's
		return "", false, keyError("get", s.scope, key, s.Err())
	}
	return value, ok, err
}

// List is [Store.ListCached] for the session's owner, with its waiting writes applied.
func (s *Session) List(prefix string) ([]Bucket, error) {
	buckets, err := s.store.listFrom(s.scope, prefix, func(prefix string) ([]core.KeyedRow, error) {
		return s.store.queue.List(s.scope.of, prefix, func() ([]core.KeyedRow, error) { return s.store.cache.List(s.scope.of, prefix) })
	})
	if err = cmp.Or(s.Err(), err); err != nil {
		return nil, keyError("list", s.scope, prefix, err)
	}
	return buckets, nil
}

// Set is [Queue.Set] for the session's owner. [Unheld] has no effect on a session's writes.
func (s *Session) Set(key, value string, opts ...WriteOption) error {
	return keyError("set", s.scope, key, s.queue.accept(s.scope, key, value, forWrite(opts), core.Set, 0, s))
}

// Incr is [Queue.Incr] for the session's owner.
func (s *Session) Incr(key string, delta int64, opts ...WriteOption) error {
	return keyError("incr", s.scope, key, s.queue.accept(s.scope, key, "", forWrite(opts), core.Incr, delta, s))
}

// Delete is [Queue.Delete] for the session's owner.
func (s *Session) Delete(key string, opts ...DeleteOption) error {
	return keyError("delete", s.scope, key, s.queue.accept(s.scope, key, "", forDelete(opts), core.Delete, 0, s))
}

// Flush is [Queue.Flush] for the session's owner and its bots, whichever queue took their writes.
// It reports the dropped writes of this visit only, each once.
func (s *Session) Flush(ctx context.Context) error {
	return opError("flush "+s.scope.String(), s.flush(ctx, s.store.cache.WithBots([]core.ScopeID{s.scope.of})))
}

// flush waits for the visit's own writes, and for all of some owners'.
func (s *Session) flush(ctx context.Context, owners []core.ScopeID) error {
	others := s.store.queue.Drain(ctx, owners)
	own := s.queue.share.FlushVisit(ctx, s.scope.of, &s.visit)
	if errors.Is(own, ctx.Err()) && ctx.Err() != nil { // it says the same, with a count
		return own
	}
	return errors.Join(own, others)
}

// Transact is [Store.Transact] that commits only while this session, and each one in with,
// lasts. It comes after what they have queued. They may be of other forks, as the two
// players of a trade can be.
func (s *Session) Transact(ctx context.Context, fn func(*Tx) error, with ...*Session) error {
	if slices.Contains(with, nil) {
		return opError("transact", errors.New("a session is nil"))
	}
	return s.store.newTxCall(append([]*Session{s}, with...)...).transact(ctx, fn)
}

// Once is [Store.Once] with a receipt of the session's owner. It commits only while the
// session lasts, and comes after what that has queued.
func (s *Session) Once(ctx context.Context, receipt string, fn func(*Tx) error, opts ...WriteOption) (ran bool, err error) {
	return s.store.newTxCall(s).once(ctx, s.scope, receipt, fn, forWrite(opts))
}

// Leave ends the visit. It commits what is queued for the owner and its bots, and then
// unloads them. Send the player to the next zone once it has returned.
//
// It takes up to the store's timeout even if ctx has ended, as that of a lost connection
// has. Its error counts this visit's writes that were dropped, or are still waiting. Those
// can commit until another zone acquires the owner. Leave never ends a later visit, and
// is safe to repeat.
func (s *Session) Leave(ctx context.Context) error {
	store := s.store
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), store.timeout())
	defer cancel()
	s.end(core.NotOwner("the session has ended, because " + s.scope.String() + " has left"))
	owners := store.cache.WithBots([]core.ScopeID{s.scope.of})
	if !store.sessions.endWithBots(s, owners) {
		owners = nil // they are a later visit's
	}
	err := s.flush(ctx, owners)
	store.sessions.mu.Lock()
	defer store.sessions.mu.Unlock()
	if store.sessions.latest[s.scope] == s { // or else an Enter has taken over
		s.unloadLocked()
	}
	return opError("leave "+s.scope.String(), err)
}

// unloadLocked needs the lock of the store's sessions. It leaves alone a hold that the
// store has taken since.
func (s *Session) unloadLocked() {
	if delete(s.store.sessions.latest, s.scope); slices.Contains(s.store.cache.HoldsOn(s.scope.of), s.hold) {
		s.store.unloadLocked([]core.ScopeID{s.scope.of})
	}
}

// A sessionSet has the latest session of each of a store's owners, until it leaves.
type sessionSet struct {
	makeQueue  sync.Once
	queue      *Queue
	hasClients atomic.Bool // one has entered

	mu       sync.Mutex // comes before the cache's
	latest   map[Scope]*Session
	entering map[Scope]chan struct{} // closed when that Enter is over
	closed   bool
}

func (set *sessionSet) sharedQueue(s *Store) *Queue {
	set.makeQueue.Do(func() { set.queue = s.NewQueue(s.settings.sessionQueue) })
	return set.queue
}

// beginEnter waits for any other Enter of an owner, and takes its earlier session out of
// the set. The caller must call finish, with nil if it has failed.
func (set *sessionSet) beginEnter(ctx context.Context, scope Scope) (earlier *Session, finish func(*Session), err error) {
	set.mu.Lock()
	defer set.mu.Unlock()
	for set.entering[scope] != nil && ctx.Err() == nil {
		other := set.entering[scope]
		set.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
		}
		set.mu.Lock()
	}
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	if set.latest == nil {
		set.latest, set.entering = map[Scope]*Session{}, map[Scope]chan struct{}{}
	}
	earlier, set.entering[scope] = set.latest[scope], make(chan struct{})
	delete(set.latest, scope)
	return earlier, func(session *Session) {
		set.mu.Lock()
		defer set.mu.Unlock()
		close(set.entering[scope])
		delete(set.entering, scope)
		switch {
		case session == nil && earlier != nil:
			earlier.unloadLocked() // which its Leave can no longer do
		case session != nil && set.closed:
			session.end(errSessionClosed)
		case session != nil:
			set.latest[scope] = session
		}
	}, nil
}

var errSessionClosed = core.Mark(fmt.Errorf("the session has ended, because %w", core.ErrStoreClosed), ErrNotOwner)

// endWithBots reports whether s is its owner's latest session, and if so ends those of its bots.
func (set *sessionSet) endWithBots(s *Session, owners []core.ScopeID) (latest bool) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.latest[s.scope] != s {
		return false
	}
	for _, owner := range owners {
		if bot := set.latest[Scope{owner}]; bot != nil {
			bot.end(s.Err())
		}
	}
	return true
}

func (set *sessionSet) endAll() {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.closed = true
	for _, s := range set.latest {
		s.end(errSessionClosed)
	}
	clear(set.latest)
}
