package multistate

import (
	"context"
	"slices"
	"strings"
	"sync"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/multistate/internal/luavm"
)

// watchedKeys are the global buckets that scripts follow, each once for all states.
type watchedKeys struct {
	mu    sync.Mutex
	byKey map[string]*watchedKey
	round uint64 // counts the calls of sample
}

type watchedKey struct {
	key     string
	users   int  // under watchedKeys.mu
	written bool // by a script, since the last tick began; under watchedKeys.mu

	renewing sync.Mutex
	watch    *databucket.Watch
	value    string // as the tick began
}

// A watcher is one script's function that follows a key.
type watcher struct {
	fn        *lua.LFunction
	at        occasion
	of        *watchedKey
	value     string // as fn last heard of it
	round     uint64 // in which it began
	cancelled bool
}

func (ws *watchedKeys) use(key string) *watchedKey {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byKey[key] == nil {
		// Another map's write may have been noted before now, and commit after our first read.
		ws.byKey[key] = &watchedKey{key: key, written: true}
	}
	ws.byKey[key].users++
	return ws.byKey[key]
}

func (ws *watchedKeys) release(k *watchedKey) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	k.users--
	if k.users > 0 {
		return
	}
	delete(ws.byKey, k.key)
	if k.watch != nil {
		k.watch.Stop()
	}
}

// noteWrite lets a script's own write be seen in the next tick, and not only
// after the store's next poll.
func (ws *watchedKeys) noteWrite(key string) {
	row, _, _ := strings.Cut(key, ".")
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, k := range ws.byKey {
		watchedRow, _, _ := strings.Cut(k.key, ".")
		k.written = k.written || strings.EqualFold(row, watchedRow)
	}
}

// renew reads the key now. After a failure the old watch goes on.
func (k *watchedKey) renew(ctx context.Context, e *Engine) (value string, err error) {
	k.renewing.Lock()
	defer k.renewing.Unlock()
	if err := e.backlog.awaitKey(ctx, databucket.Global(), k.key); err != nil {
		return "", err
	}
	watch, err := e.store.Watch(ctx, databucket.Global(), k.key)
	if err != nil {
		return "", err
	}
	if k.watch != nil {
		k.watch.Stop()
	}
	k.watch = watch
	value, _ = watch.Value()
	return value, nil
}

// sampleWatches begins a tick, so that all states see the same values in it.
func (e *Engine) sampleWatches(ctx context.Context) {
	e.watched.round++
	for _, k := range e.watched.byKey {
		if k.written && !e.timedOut.Load() {
			_, err := k.renew(ctx, e) // if it fails, a later poll brings the change
			e.world.noteTimeout(err)
		}
		k.written = false
		k.value, _ = k.watch.Value()
	}
}

// watchData takes (key, fn), and returns a function that cancels.
func (s *state) watchData(L *lua.LState) int {
	key, watched := checkText(L, 1), &s.engine.watched
	s.vm.Wait()
	w := &watcher{fn: L.CheckFunction(2), at: s.at, round: watched.round}
	inTransaction := s.tx != nil
	if inTransaction { // the watch begins after the commit, but from the value as it is now
		var err error
		w.value, _, err = s.tx.Get(databucket.Global(), key)
		s.answer(L, nil, err)
	}
	s.answer(L, nil, s.outsideTransaction(L, func() error {
		if w.cancelled {
			return nil
		}
		k := watched.use(key)
		value, err := k.renew(s.storeContext(), s.engine)
		if err != nil {
			watched.release(k)
			return err
		}
		if !inTransaction {
			w.value = value
		}
		w.of, s.watchers = k, append(s.watchers, w)
		return nil
	}))
	return luavm.Return(L, s.goFunction(func(*lua.LState) { s.cancelWatcher(w) }))
}

func (s *state) cancelWatcher(w *watcher) {
	if !w.cancelled && w.of != nil {
		s.engine.watched.release(w.of)
	}
	w.cancelled = true
}

func (s *state) runWatchers(ctx context.Context) {
	s.watchers = slices.DeleteFunc(s.watchers, func(w *watcher) bool { return w.cancelled })
	for _, w := range s.watchers {
		// One that began in this tick knows a newer value than the tick's.
		if !w.cancelled && w.round != s.engine.watched.round && w.value != w.of.value {
			w.value = w.of.value
			s.call(ctx, w.at, w.fn, lua.LString(w.of.key), lua.LString(w.value))
		}
	}
}
