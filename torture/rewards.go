package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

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
