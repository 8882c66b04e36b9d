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

var errLateWrite = errors.New("a late write was kept")

const (
	allSwords = 10
	// journey is how many zones one client visits.
	journey = 20
	// patience is how long a new holder waits for the locks of a stopped zone.
	patience = 200 * time.Millisecond
)

// A stay is one zone's time with a client. Each of its writes also changes the
// key of its mark, so that one which lands late shows.
type stay struct {
	zone      *zone
	client    string
	mark      string
	impatient atomic.Bool
	over      atomic.Bool
	writer    sync.WaitGroup
}

// write goes on until it is told to stop or a write fails, as the zone cannot
// know then what the client has.
func (s *stay) write(random *rand.Rand, refused *atomic.Int64) {
	ops := [...]string{"save", "save many", "trade", "set", "incr"}
	for !s.over.Load() {
		q := Request{Op: ops[random.IntN(len(ops))], Scope: s.client, Key: s.mark, Value: 1 + random.Int64N(1e9)}
		if s.impatient.Load() {
			q.Deadline = 2 * time.Millisecond
		}
		if reply := s.zone.process.Load().do(q); reply.Err != "" {
			if strings.Contains(reply.Err, "another zone has acquired") {
				refused.Add(1)
			}
			return
		}
	}
}

// hinder keeps a stay's writes from finishing while during runs, or for as long
// as the new holder has patience.
func (s *stay) hinder(ctx context.Context, way int, during func() error) error {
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

// checkHandovers passes clients between zones that do not finish their writes.
func (w *world) checkHandovers(ctx context.Context) (string, error) {
	if err := w.startZones(ctx, 5*time.Second); err != nil {
		return "", err
	}
	var refused atomic.Int64
	done := 0
	for ; done < w.handovers; done += journey {
		if err := w.journey(ctx, uint64(1e6+done), &refused); err != nil {
			return "", fmt.Errorf("after %d handovers: %w", done, err)
		}
		w.progress("%d handovers", done+journey)
	}
	return fmt.Sprintf("%d handovers from zones that were stopped, delayed or timed out: %d late writes refused, none kept, and no item made or lost",
		done, refused.Load()), nil
}

func (w *world) journey(ctx context.Context, id uint64, refused *atomic.Int64) error {
	client, arrive := databucket.Client(id).String(), "acquire"
	if w.loadOnly {
		arrive = "load"
	}
	if _, err := w.zones[0].insist(ctx, Request{Op: "set", Scope: client, Key: "swords", Value: allSwords}); err != nil {
		return err
	}
	marks := map[string]Reply{} // as the next holder found them
	var old *stay
	for visit, at := 0, 0; visit <= journey; visit++ {
		at = (at + 1 + w.random.IntN(zoneCount-1)) % zoneCount
		s := &stay{zone: &w.zones[at], client: client, mark: "mark" + strconv.Itoa(visit)}
		takeOver := func() (err error) {
			if _, err = s.zone.insist(ctx, Request{Op: arrive, Scope: client}); err == nil && old != nil {
				marks[old.mark], err = s.zone.insist(ctx, Request{Op: "get", Scope: client, Key: old.mark})
			}
			traded := s.zone.process.Load().do(Request{Op: "trade", Scope: client, Key: s.mark, Value: int64(visit + 1)})
			s.over.Store(traded.Err != "" || visit == journey)
			return err
		}
		var err error
		if old == nil {
			err = takeOver()
		} else {
			err = old.hinder(ctx, w.random.IntN(3), takeOver)
			old.over.Store(true)
			old.writer.Wait()
			old.zone.process.Load().do(Request{Op: "unload", Scope: client})
		}
		if err != nil {
			return err
		}
		random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
		s.writer.Go(func() { s.write(random, refused) })
		time.Sleep(time.Duration(w.random.Int64N(int64(3 * time.Millisecond))))
		old = s
	}
	old.zone.process.Load().do(Request{Op: "unload", Scope: client})
	time.Sleep(50 * time.Millisecond) // for the last delayed packets
	return w.verifyJourney(ctx, id, marks)
}

func (w *world) verifyJourney(ctx context.Context, id uint64, marks map[string]Reply) error {
	read := func(scope databucket.Scope, key string) (Reply, error) {
		return w.zones[0].insist(ctx, Request{Op: "fresh", Scope: scope.String(), Key: key})
	}
	for mark, then := range marks {
		if now, err := read(databucket.Client(id), mark); err != nil {
			return err
		} else if now != then {
			return fmt.Errorf("%w: %s was %d when the next zone arrived, and is %d", errLateWrite, mark, then.Value, now.Value)
		}
	}
	carried, err := read(databucket.Client(id), "swords")
	banked, bankErr := read(databucket.Account(id), "swords")
	if err = errors.Join(err, bankErr); err == nil && carried.Value+banked.Value != allSwords {
		return fmt.Errorf("%w: there are %d swords of %d", errLateWrite, carried.Value+banked.Value, allSwords)
	}
	return err
}

// checkRewards has two zones each pay every reward through Once, while replies are lost.
func (w *world) checkRewards(ctx context.Context) (string, error) {
	if err := w.startZones(ctx, faultyTimeout); err != nil {
		return "", err
	}
	const scope = "account:999999"
	ran, inDoubt := make([]atomic.Int32, w.rewards), make([]atomic.Bool, w.rewards)
	var payers sync.WaitGroup
	var paying atomic.Int32
	errs := make([]error, zoneCount+1)
	for i := range w.zones {
		paying.Add(1)
		payers.Go(func() {
			defer paying.Add(-1)
			for reward := i % 2; reward < w.rewards && errs[i] == nil; reward += 2 {
				_, errs[i] = w.zones[i].insistThrough(ctx, func(p *process, q Request) Reply {
					reply := p.do(q)
					if reply.OK {
						ran[reward].Add(1)
					}
					inDoubt[reward].CompareAndSwap(false, reply.Unknown)
					return reply
				}, Request{Op: "once", Scope: scope, Key: strconv.Itoa(reward)})
			}
		})
	}
	for paying.Load() > 0 && errs[zoneCount] == nil {
		errs[zoneCount] = w.zones[w.random.IntN(zoneCount)].poison(ctx, "timeout", "downstream", `"timeout": 0`, pause(5*time.Millisecond))
		time.Sleep(5 * time.Millisecond)
	}
	payers.Wait()
	if err := errors.Join(errs...); err != nil {
		return "", err
	}
	for reward := range w.rewards {
		paid, err := w.zones[0].insist(ctx, Request{Op: "get", Scope: scope, Key: "paid" + strconv.Itoa(reward)})
		if n := ran[reward].Load(); err != nil || paid.Value != 1 || n > 1 || n == 0 && !inDoubt[reward].Load() {
			return "", errors.Join(err, fmt.Errorf("reward %d was paid %d times, and %d calls said that they ran", reward, paid.Value, n))
		}
	}
	var lost int64
	for i := range w.zones {
		lost += w.zones[i].process.Load().do(Request{Op: "unknown outcomes", Scope: "global"}).Value
	}
	return fmt.Sprintf("%d rewards each paid once, with the replies to %d commits lost", w.rewards, lost), nil
}
