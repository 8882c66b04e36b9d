package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket"
)

// A Request is one call for a zone process to make.
type Request struct {
	Op, Scope, Key string
	Other          string // a second scope or key
	Value, Old     int64
	Deadline       time.Duration // of its context, unless 0
	Held           bool          // the call depends on the hold of its client; any other is given Unheld
	Visit          string        // unless empty, the call goes through the session of that name
}

// A Reply is the call's result.
type Reply struct {
	Value    int64
	OK       bool
	Err      string
	Unknown  bool // it may have happened, or may yet
	NotOwner bool
}

// Settings are a zone process's first request.
type Settings struct {
	DSN     string
	Timeout time.Duration
	Flaw    flaw
}

const zoneVariable = "DATABUCKET_TORTURE_ZONE"

type pipes struct {
	io.Reader
	io.WriteCloser
}

// serveIfZone turns this process into a zone, until its standard input ends.
func serveIfZone() {
	if os.Getenv(zoneVariable) == "" {
		return
	}
	if err := rpc.Register(new(Zone)); err != nil {
		panic(err)
	}
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
	os.Exit(0)
}

// A Zone is the inside of a zone process.
type Zone struct{ open atomic.Pointer[game] }

// A game is a zone's store, with its queue, its sessions and its watch.
type game struct {
	store *databucket.Store
	flaw  flaw
	queues
	visits visits

	watch    *databucket.Watch // of the counter, which only grows
	wentBack atomic.Pointer[error]
}

// Open opens the process's one store.
func (z *Zone) Open(s Settings, _ *Reply) error {
	g := &game{flaw: s.Flaw}
	opts := []databucket.Option{
		databucket.WithSessionQueue(g.queueConfig(queueDelay)),
		databucket.WithTimeout(s.Timeout), databucket.WithMaxConns(4), databucket.WithLogger(nil),
		databucket.WithRefreshInterval(100 * time.Millisecond), databucket.WithWatchInterval(40 * time.Millisecond),
	}
	store, err := databucket.Open(context.Background(), s.DSN, opts...)
	if err != nil {
		return err
	}
	g.store = store
	if g.watch, err = store.Watch(context.Background(), databucket.Global(), "counter"); err != nil {
		return errors.Join(err, store.Close())
	}
	go g.follow()
	g.openQueues()
	z.open.Store(g)
	return nil
}

func (g *game) follow() {
	last, _ := g.watched()
	for ok := true; ok; _, ok = <-g.watch.Changed() {
		n, _ := g.watched()
		if n < last {
			g.wentBack.Store(new(fmt.Errorf("it went back from %d to %d", last, n)))
		}
		last = n
	}
}

func (g *game) watched() (int64, error) {
	text, ok := g.watch.Value()
	n, _, _ := number(text, ok, nil)
	if err := g.wentBack.Load(); err != nil {
		return n, *err
	}
	return n, nil
}

// options has a request's options, for each kind of call.
type options struct {
	read   []databucket.ReadOption
	write  []databucket.WriteOption
	delete []databucket.DeleteOption
}

func (q Request) options() (o options) {
	if !q.Held {
		unheld := databucket.Unheld()
		o.read, o.write, o.delete = append(o.read, unheld), append(o.write, unheld), append(o.delete, unheld)
	}
	return o
}

// Do makes one call.
func (z *Zone) Do(q Request, reply *Reply) error {
	ctx := context.Background()
	if q.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, q.Deadline)
		defer cancel()
	}
	scope, err := databucket.ParseScope(q.Scope)
	if err == nil {
		reply.Value, reply.OK, err = z.open.Load().do(ctx, scope, q)
	}
	if err != nil {
		*reply = Reply{Err: err.Error(), Unknown: errors.Is(err, databucket.ErrUnknownOutcome), NotOwner: errors.Is(err, databucket.ErrNotOwner)}
	}
	return nil
}

func number(text string, ok bool, err error) (int64, bool, error) {
	if !ok {
		return 0, false, err
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		panic(err) // only numbers were written
	}
	return n, true, nil
}

func (g *game) do(ctx context.Context, scope databucket.Scope, q Request) (n int64, ok bool, err error) {
	if q.Visit != "" && g.flaw != noSessions && (g.flaw != twoQueues || q.Key != tickKeys[0]) {
		return g.doInSession(ctx, scope, q)
	}
	if g.flaw == writeUnheld && !strings.HasPrefix(q.Op, "queue") {
		q.Held = false
	}
	s, value, o := g.store, strconv.FormatInt(q.Value, 10), q.options()
	switch q.Op {
	case "get":
		return number(s.Get(ctx, scope, q.Key))
	case "fresh":
		return number(s.Get(ctx, scope, q.Key, databucket.Fresh()))
	case "take":
		return number(s.Take(ctx, scope, q.Key, o.delete...))
	case "set":
		err = s.Set(ctx, scope, q.Key, value, o.write...)
	case "delete":
		ok, err = s.Delete(ctx, scope, q.Key, o.delete...)
	case "claim":
		ok, err = s.SetIfAbsent(ctx, scope, q.Key, value, o.write...)
	case "swap":
		ok, err = s.CompareAndSwap(ctx, scope, q.Key, strconv.FormatInt(q.Old, 10), value, o.write...)
	case "incr":
		if g.flaw != getThenSet {
			n, err = s.Incr(ctx, scope, q.Key, q.Value, o.write...)
		} else if n, _, err = number(s.Get(ctx, scope, q.Key, databucket.Fresh())); err == nil {
			n += q.Value
			err = s.Set(ctx, scope, q.Key, strconv.FormatInt(n, 10), o.write...)
		}
	case "set pair":
		err = s.SetMany(ctx, scope, map[string]string{q.Key: value, q.Other: value})
	case "get pair":
		var values map[string]string
		values, err = s.GetMany(ctx, scope, []string{q.Key, q.Other})
		ok = values[q.Key] == values[q.Other]
	case "load":
		err = s.Load(ctx, scope)
	case "acquire":
		err = s.Acquire(ctx, scope)
	case "save", "save many": // what the zone believes, as a game saves a character
		var swords string
		if swords, _, err = s.Get(ctx, scope, "swords"); err == nil && q.Op == "save" {
			err = s.Set(ctx, scope, "swords", swords, o.write...)
		} else if err == nil {
			err = s.SetMany(ctx, scope, map[string]string{"swords": swords, q.Key: value}, o.write...)
		}
	case "once":
		ok, err = s.Once(ctx, scope, q.Key, func(tx *databucket.Tx) error { return errOf(tx.Incr(scope, "paid"+q.Key, 1)) })
	case "hang": // in a transaction, for ever
		locked := make(chan error)
		go func() {
			locked <- s.Transact(context.WithoutCancel(ctx), func(tx *databucket.Tx) error {
				locked <- errOf(tx.Incr(scope, q.Key, 100))
				select {}
			})
		}()
		err = <-locked
	case "unknown outcomes":
		n = int64(s.Stats().UnknownOutcomes)
	case "unload":
		s.Unload(scope)
	case "purge":
		n, err = s.Purge(ctx)
	case "watched":
		n, err = g.watched()
	case "count cached":
		var buckets []databucket.Bucket
		buckets, err = s.ListCached(scope, q.Key)
		n = int64(len(buckets))
	case "queue set", "queue incr", "queue delete", "queue get", "flush":
		return g.doQueued(ctx, scope, q)
	case "refresh":
		err = s.Refresh(ctx)
	default:
		err = s.Transact(ctx, func(tx *databucket.Tx) (err error) {
			n, ok, err = transaction(tx, scope, q)
			return err
		})
	}
	return n, ok, err
}

func transaction(tx *databucket.Tx, scope databucket.Scope, q Request) (n int64, ok bool, err error) {
	o := q.options()
	switch q.Op {
	case "transfer": // an empty purse is an absent row
		to, err := databucket.ParseScope(q.Other)
		if err != nil {
			return 0, false, err
		}
		have, _, err := number(tx.Get(scope, "gold", o.read...))
		if err != nil || have == 0 {
			return 0, false, err
		}
		if have <= q.Value {
			_, err = tx.Delete(scope, "gold", o.delete...)
		} else {
			err = tx.Set(scope, "gold", strconv.FormatInt(have-q.Value, 10), o.write...)
		}
		_, incrErr := tx.Incr(to, "gold", min(have, q.Value), o.write...)
		return 0, true, errors.Join(err, incrErr)
	case "trade": // a sword to or from the account's bank
		change := 1 - 2*(q.Value%2)
		return 0, true, errors.Join(errOf(tx.Incr(scope, "swords", change, o.write...)),
			errOf(tx.Incr(databucket.Account(scope.ID()), "swords", -change)), errOf(tx.Incr(scope, q.Key, 1, o.write...)))
	case "redeem": // reads the client, and writes only to its account
		_, _, err := tx.Get(scope, "swords", o.read...)
		return 0, true, errors.Join(err, errOf(tx.Incr(databucket.Account(scope.ID()), q.Key, 1)))
	case "donate": // touches no bucket of the client's
		if q.Held && q.Visit == "" { // a session's transaction depends on it anyway
			err = tx.RequireHold(scope)
		}
		return 0, true, errors.Join(err, errOf(tx.Incr(databucket.Account(scope.ID()), q.Key, 1)))
	case "set":
		return 0, false, tx.Set(scope, q.Key, strconv.FormatInt(q.Value, 10))
	case "incr":
		n, err = tx.Incr(scope, q.Key, q.Value)
		return n, false, err
	case "peek":
		_, ok, err = tx.Get(scope, q.Key)
		return 0, ok, err
	case "audit":
		for i := range traders {
			have, _, err := number(tx.Get(trader(i), "gold", o.read...))
			n += have
			if err != nil {
				return 0, false, err
			}
		}
		return n, true, nil
	case "duel": // write Key, unless Other has been written
		theirs, _, err := number(tx.Get(scope, q.Other))
		if err != nil || theirs != 0 {
			return 0, false, err
		}
		return 0, true, tx.Set(scope, q.Key, "1")
	}
	return 0, false, fmt.Errorf("no operation %q", q.Op)
}
