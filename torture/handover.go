package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/databucket/databucket"
)

var (
	errLateWrite       = errors.New("a late write was kept")
	errLateQueuedWrite = errors.New("a queued write committed after the handover")
	errLostVisit       = errors.New("a zone was refused a write to a player that nobody had taken from it")
)

const (
	allSwords = 10
	// journey is how many zones one client visits.
	journey = 20
	// patience is how long a new holder waits for the locks of a stopped zone.
	patience = 200 * time.Millisecond
)

// A stay is one zone's time with a client. Each of its direct writes also changes
// the key of its mark, in the client or in its account, so that one which lands
// late shows. Each of its queued increments has a key to itself, since Dropped
// names a key and not an amount.
type stay struct {
	zone      *zone
	client    databucket.Scope
	mark      string
	held      bool
	visit     string      // the name of its session, if it has one
	ending    atomic.Bool // the next stay is on its way
	lost      atomic.Bool // it was refused before that
	impatient atomic.Bool
	over      atomic.Bool
	writer    sync.WaitGroup

	accepted []string                                  // the keys that its queue took
	left     struct{ mark, accountMark, queued int64 } // as the next zone found them
}

type handoverTally struct{ refused, stored, dropped atomic.Int64 }

func (s *stay) request(op, key string, value int64) Request {
	return Request{Op: op, Scope: s.client.String(), Key: key, Value: value, Held: s.held, Visit: s.visit}
}

func (s *stay) queuedPrefix() string { return s.mark + "_" }

// write goes on until it is told to stop or a write fails, as the zone cannot
// know then what the client has.
func (s *stay) write(random *rand.Rand, t *handoverTally) {
	ops := [...]string{"save", "save many", "trade", "set", "incr", "redeem", "donate"}
	p := s.zone.process.Load()
	for i := 0; !s.over.Load(); i++ {
		key := s.queuedPrefix() + strconv.Itoa(i)
		if p.do(s.request("queue incr", key, 1)).Err == "" {
			s.accepted = append(s.accepted, key)
		}
		q := s.request(ops[random.IntN(len(ops))], s.mark, 1+random.Int64N(1e9))
		if s.impatient.Load() {
			q.Deadline = 2 * time.Millisecond
		}
		if reply := p.do(q); reply.Err != "" {
			if reply.NotOwner {
				t.refused.Add(1)
				s.lost.Store(!s.ending.Load())
			}
			return
		}
	}
}

// hinder keeps a stay's writes from finishing while during runs, or for as long
// as the new holder has patience. With unloadFirst, the zone lets the client go
// while its writes go on.
func (s *stay) hinder(ctx context.Context, way int, unloadFirst bool, during func() error) error {
	s.ending.Store(true)
	done := make(chan error, 1)
	wait := func() error {
		time.Sleep(time.Millisecond) // for a write to be caught
		go func() { done <- during() }()
		select {
		case err := <-done:
			done <- err
		case <-time.After(patience):
		}
		return nil
	}
	if unloadFirst {
		s.leave()
	}
	var err error
	if process := s.zone.process.Load().cmd.Process; way == 0 {
		err = errors.Join(process.Signal(syscall.SIGSTOP), wait(), process.Signal(syscall.SIGCONT))
	} else {
		s.impatient.Store(way == 1)
		err = s.zone.poison(ctx, "latency", "upstream", `"latency": 20`, wait)
	}
	if err != nil {
		return err
	}
	return <-done
}

// leave may fail, as when it reports dropped writes. Those are checked one by one.
func (s *stay) leave() { s.zone.process.Load().do(s.request("unload", "", 0)) }

// takeOver brings the client into s's zone, and notes what the old stay has left.
func (s *stay) takeOver(ctx context.Context, old *stay) error {
	arrive := "load"
	if s.held {
		arrive = "acquire"
	}
	if _, err := s.zone.insist(ctx, s.request(arrive, "", 0)); err != nil || old == nil {
		return err
	}
	mark, markErr := s.zone.insist(ctx, Request{Op: "get", Scope: s.client.String(), Key: old.mark})
	queued, queuedErr := s.zone.insist(ctx, Request{Op: "count cached", Scope: s.client.String(), Key: old.queuedPrefix()})
	account, err := s.zone.insist(ctx, Request{Op: "get", Scope: databucket.Account(s.client.ID()).String(), Key: old.mark})
	old.left.mark, old.left.accountMark, old.left.queued = mark.Value, account.Value, queued.Value
	return errors.Join(markErr, queuedErr, err)
}

// checkHandovers passes clients between zones that do not finish their writes. Every
// other client has sessions, and sometimes reconnects to the zone that it is in.
func (w *world) checkHandovers(ctx context.Context) (string, error) {
	if err := w.startZones(ctx, 5*time.Second); err != nil {
		return "", err
	}
	var t handoverTally
	done := 0
	for ; done < w.handovers; done += journey {
		if err := w.journey(ctx, w.newClient(), done/journey%2 == 0 && w.flaw != loadOnly, &t); err != nil {
			return "", fmt.Errorf("after %d handovers: %w", done, err)
		}
		w.progress("%d handovers", done+journey)
	}
	return fmt.Sprintf("%d handovers from zones that were stopped, delayed or timed out: %d late writes refused, none kept, and no item made or lost; "+
		"%d queued increments stored before the handover, and %d reported dropped", done, t.refused.Load(), t.stored.Load(), t.dropped.Load()), nil
}

func (w *world) journey(ctx context.Context, client databucket.Scope, sessions bool, t *handoverTally) error {
	if _, err := w.zones[0].insist(ctx, Request{Op: "set", Scope: client.String(), Key: "swords", Value: allSwords}); err != nil {
		return err
	}
	var ended []*stay
	var old *stay
	for visit, at := 0, 0; visit <= journey; visit++ {
		if reconnects := sessions && w.random.IntN(3) == 0; !reconnects {
			at = (at + 1 + w.random.IntN(zoneCount-1)) % zoneCount
		}
		s := &stay{zone: &w.zones[at], client: client, mark: "mark" + strconv.Itoa(visit), held: w.flaw != loadOnly}
		if sessions {
			s.visit = client.String() + " " + s.mark
		}
		takeOver := func() error {
			err := s.takeOver(ctx, old)
			traded := s.zone.process.Load().do(s.request("trade", s.mark, int64(visit+1)))
			s.lost.Store(traded.NotOwner)
			s.over.Store(traded.Err != "" || visit == journey)
			return err
		}
		var err error
		if old == nil {
			err = takeOver()
		} else {
			err = old.hinder(ctx, w.random.IntN(3), w.random.IntN(3) == 0, takeOver)
			old.over.Store(true)
			old.writer.Wait()
			old.leave()
			ended = append(ended, old)
			if old.lost.Load() {
				err = errors.Join(err, fmt.Errorf("%w: %s in %s", errLostVisit, client, old.mark))
			}
		}
		if err != nil {
			return err
		}
		random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
		s.writer.Go(func() { s.write(random, t) })
		time.Sleep(time.Duration(w.random.Int64N(int64(2 * queueDelay))))
		old = s
	}
	old.leave()
	time.Sleep(50 * time.Millisecond) // for the last delayed packets
	return w.verifyJourney(ctx, client, ended, t)
}

func (w *world) verifyJourney(ctx context.Context, client databucket.Scope, stays []*stay, t *handoverTally) error {
	dropped := map[string]bool{}
	for i := range w.zones {
		drops, err := w.zones[i].drain(ctx, Request{Op: "flush", Scope: "global", Deadline: 10 * time.Second})
		if err != nil {
			return err
		}
		for _, d := range drops {
			if !d.NotOwner {
				return fmt.Errorf("%w: %+v", errQueuedWriteDropped, d)
			}
			dropped[d.Key] = true
		}
	}
	carried, err := numbers(ctx, w.db, client)
	banked, bankErr := numbers(ctx, w.db, databucket.Account(client.ID()))
	if err := errors.Join(err, bankErr); err != nil {
		return err
	}
	for _, s := range stays {
		if carried[s.mark] != s.left.mark || banked[s.mark] != s.left.accountMark {
			return fmt.Errorf("%w: %s was %d in the client and %d in its account when the next zone arrived, and is %d and %d",
				errLateWrite, s.mark, s.left.mark, s.left.accountMark, carried[s.mark], banked[s.mark])
		}
	}
	if swords := carried["swords"] + banked["swords"]; swords != allSwords {
		return fmt.Errorf("%w: there are %d swords of %d", errLateWrite, swords, allSwords)
	}
	for _, s := range stays {
		if err := s.verifyQueued(carried, dropped, t); err != nil {
			return err
		}
	}
	return nil
}

func (s *stay) verifyQueued(carried map[string]int64, dropped map[string]bool, t *handoverTally) error {
	var stored int64
	for key := range carried {
		if strings.HasPrefix(key, s.queuedPrefix()) {
			stored++
		}
	}
	if stored != s.left.queued {
		return fmt.Errorf("%w: %s had %d when the next zone arrived, and has %d", errLateQueuedWrite, s.mark, s.left.queued, stored)
	}
	for _, key := range s.accepted {
		switch {
		case carried[key] == 1 && !dropped[key]:
			t.stored.Add(1)
		case carried[key] == 0 && dropped[key]:
			t.dropped.Add(1)
		default:
			return fmt.Errorf("%w: %s was stored %d times; reported dropped: %t", errNotOnce, key, carried[key], dropped[key])
		}
	}
	return nil
}
