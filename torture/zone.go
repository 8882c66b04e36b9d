package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"strconv"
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
}

// A Reply is the call's result.
type Reply struct {
	Value   int64
	OK      bool
	Err     string
	Unknown bool // it may have happened, or may yet
}

// Settings are a zone process's first request.
type Settings struct {
	DSN        string
	Timeout    time.Duration
	GetThenSet bool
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

// A Zone is the store inside a zone process.
type Zone struct {
	store      atomic.Pointer[databucket.Store]
	getThenSet atomic.Bool
}

// Open opens the process's one store.
func (z *Zone) Open(s Settings, _ *Reply) error {
	store, err := databucket.Open(context.Background(), s.DSN, databucket.WithTimeout(s.Timeout), databucket.WithMaxConns(3),
		databucket.WithRefreshInterval(100*time.Millisecond), databucket.WithLogger(nil))
	z.store.Store(store)
	z.getThenSet.Store(s.GetThenSet)
	return err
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
		reply.Value, reply.OK, err = z.do(ctx, scope, q)
	}
	if err != nil {
		*reply = Reply{Err: err.Error(), Unknown: errors.Is(err, databucket.ErrUnknownOutcome)}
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

func (z *Zone) do(ctx context.Context, scope databucket.Scope, q Request) (n int64, ok bool, err error) {
	s, value := z.store.Load(), strconv.FormatInt(q.Value, 10)
	switch q.Op {
	case "get":
		return number(s.Get(ctx, scope, q.Key))
	case "fresh":
		return number(s.Get(ctx, scope, q.Key, databucket.Fresh()))
	case "take":
		return number(s.Take(ctx, scope, q.Key))
	case "set":
		err = s.Set(ctx, scope, q.Key, value)
	case "delete":
		ok, err = s.Delete(ctx, scope, q.Key)
	case "claim":
		ok, err = s.SetIfAbsent(ctx, scope, q.Key, value)
	case "swap":
		ok, err = s.CompareAndSwap(ctx, scope, q.Key, strconv.FormatInt(q.Old, 10), value)
	case "incr":
		if !z.getThenSet.Load() {
			n, err = s.Incr(ctx, scope, q.Key, q.Value)
		} else if n, _, err = number(s.Get(ctx, scope, q.Key, databucket.Fresh())); err == nil {
			n += q.Value
			err = s.Set(ctx, scope, q.Key, strconv.FormatInt(n, 10))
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
			err = s.Set(ctx, scope, "swords", swords)
		} else if err == nil {
			err = s.SetMany(ctx, scope, map[string]string{"swords": swords, q.Key: value})
		}
	case "once":
		ok, err = s.Once(ctx, scope, q.Key, func(tx *databucket.Tx) error { return errOf(tx.Incr(scope, "paid"+q.Key, 1)) })
	case "hang": // in a transaction, for ever
		locked := make(chan error)
		go func() {
			locked <- s.Transact(context.WithoutCancel(ctx), func(tx *databucket.Tx) error {
				locked <- tx.Set(scope, q.Key, "100")
				select {}
			})
		}()
		err = <-locked
	case "unknown outcomes":
		n = int64(s.Stats().UnknownOutcomes)
	case "unload":
		s.Unload(scope)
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
	switch q.Op {
	case "transfer": // an empty purse is an absent row
		to, err := databucket.ParseScope(q.Other)
		if err != nil {
			return 0, false, err
		}
		have, _, err := number(tx.Get(scope, "gold"))
		if err != nil || have == 0 {
			return 0, false, err
		}
		if have <= q.Value {
			_, err = tx.Delete(scope, "gold")
		} else {
			err = tx.Set(scope, "gold", strconv.FormatInt(have-q.Value, 10))
		}
		_, incrErr := tx.Incr(to, "gold", min(have, q.Value))
		return 0, true, errors.Join(err, incrErr)
	case "trade": // a sword to or from the account's bank
		change := 1 - 2*(q.Value%2)
		return 0, true, errors.Join(errOf(tx.Incr(scope, "swords", change)),
			errOf(tx.Incr(databucket.Account(scope.ID()), "swords", -change)), errOf(tx.Incr(scope, q.Key, 1)))
	case "audit":
		for i := range traders {
			have, _, err := number(tx.Get(trader(i), "gold"))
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

// A process is one life of a zone, seen from outside.
type process struct {
	cmd    *exec.Cmd
	client *rpc.Client
}

func startProcess(ctx context.Context, s Settings) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), self) // it outlives its round, and ends with our pipe
	cmd.Env, cmd.Stderr = append(os.Environ(), zoneVariable+"=1", "GORACE=halt_on_error=1"), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	p := &process{cmd, rpc.NewClient(pipes{out, in})}
	if err := eventually(ctx, func() error { return p.client.Call("Zone.Open", s, new(Reply)) }); err != nil {
		return nil, errors.Join(err, p.kill())
	}
	return p, nil
}

func (p *process) do(q Request) (reply Reply) {
	if err := p.client.Call("Zone.Do", q, &reply); err != nil {
		return Reply{Err: "the zone died: " + err.Error(), Unknown: true}
	}
	return reply
}

// kill is kill -9. It fails if the process had ended by itself.
func (p *process) kill() error {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	_ = p.client.Close()
	if p.cmd.ProcessState.Exited() {
		return fmt.Errorf("a zone crashed: %s", p.cmd.ProcessState)
	}
	return nil
}

// eventually repeats f until it succeeds, for at most a minute.
func eventually(ctx context.Context, f func() error) error {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if err := f(); err == nil || ctx.Err() != nil || time.Since(start) > time.Minute {
			return err
		}
	}
}
