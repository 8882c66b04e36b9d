package web

import (
	"context"
	"slices"
	"sync"
	"time"
)

// changes are those that the server remembers, oldest first.
type changes struct {
	mu  sync.Mutex
	all []*change
}

// add makes room by forgetting the member's oldest change, and fails if all of theirs are at work.
func (cs *changes) add(c *change, now time.Time) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.expireLocked(now)
	theirs := 0
	for _, other := range cs.all {
		if other.by.ID == c.by.ID {
			theirs++
		}
	}
	if theirs >= maxPreviews {
		i := slices.IndexFunc(cs.all, func(other *change) bool { return other.by.ID == c.by.ID && other.forget(never) })
		if i < 0 {
			return false
		}
		cs.all = slices.Delete(cs.all, i, i+1)
	}
	cs.all = append(cs.all, c)
	return true
}

// never is later than any change has moved.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

func (cs *changes) expireLocked(now time.Time) {
	cs.all = slices.DeleteFunc(cs.all, func(c *change) bool { return c.forget(now.Add(-changeLifetime)) })
}

// current returns those that have not expired.
func (cs *changes) current(now time.Time) []*change {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.expireLocked(now)
	return slices.Clone(cs.all)
}

// forget drops those that a function chooses, unless they are at work.
func (cs *changes) forget(chosen func(*change) bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.all = slices.DeleteFunc(cs.all, func(c *change) bool { return chosen(c) && c.forget(never) })
}

// await waits for those that are being applied, and returns how many had not ended when ctx did.
func (cs *changes) await(ctx context.Context) (unfinished int) {
	for _, c := range cs.current(time.Time{}) {
		if s := c.state(); s.stage == applying {
			select {
			case <-s.ended:
			case <-ctx.Done():
				unfinished++
			}
		}
	}
	return unfinished
}
