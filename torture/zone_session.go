package main

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"github.com/databucket/databucket"
)

// visits is the part of a zone process that has sessions. It keeps those that have
// ended too, since their late calls are the point.
type visits struct {
	mu       sync.Mutex
	sessions map[string]*databucket.Session
}

func (v *visits) remember(visit string, s *databucket.Session) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.sessions == nil {
		v.sessions = map[string]*databucket.Session{}
	}
	v.sessions[visit] = s
}

func (v *visits) session(visit string) *databucket.Session {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.sessions[visit]
}

// doInSession makes a call of a visit. The operations mean what they do without one.
func (g *game) doInSession(ctx context.Context, scope databucket.Scope, q Request) (n int64, ok bool, err error) {
	if q.Op == "acquire" {
		s, err := g.store.Enter(ctx, scope)
		if err == nil {
			g.visits.remember(q.Visit, s)
		}
		return 0, false, err
	}
	s := g.visits.session(q.Visit)
	if s == nil {
		return 0, false, errors.New("no visit " + q.Visit)
	}
	switch q.Op {
	case "queue set":
		err = s.Set(q.Key, strconv.FormatInt(q.Value, 10))
	case "queue incr":
		err = s.Incr(q.Key, q.Value)
	case "queue delete":
		err = s.Delete(q.Key)
	case "queue get":
		return orNotCached(number(s.Get(q.Key)))
	case "flush":
		err = errors.Join(s.Flush(ctx), g.flush(ctx))
	case "unload":
		err = s.Leave(ctx)
	case "save", "save many":
		err = save(ctx, s, q)
	default:
		err = s.Transact(ctx, func(tx *databucket.Tx) (err error) {
			n, ok, err = transaction(tx, scope, q)
			return err
		})
	}
	return n, ok, err
}

// save writes what the session believes, as a game saves a character.
func save(ctx context.Context, s *databucket.Session, q Request) error {
	swords, _, err := s.Get("swords")
	switch {
	case errors.Is(err, databucket.ErrNotCached):
		return nil // a game would save in its next tick
	case err != nil:
		return err
	case q.Op == "save":
		return s.Set("swords", swords)
	}
	return s.Transact(ctx, func(tx *databucket.Tx) error {
		return errors.Join(tx.Set(s.Scope(), "swords", swords), tx.Set(s.Scope(), q.Key, strconv.FormatInt(q.Value, 10)))
	})
}
