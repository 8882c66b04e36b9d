package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/databucket/databucket"
)

const absent = "(absent)"

// A zone has a store of its own, for bots and globals. Players have sessions.
type zone struct {
	name  string
	store *databucket.Store
	*story
}

func (z zone) step(what string, do func() error) {
	if z.err != nil {
		return
	}
	before := z.store.Stats().Queries
	if err := do(); err != nil {
		z.err = fmt.Errorf("%s: %s: %w", z.name, what, err)
		return
	}
	_, z.err = fmt.Fprintf(z.out, "%-9s %-62s %7d\n", z.name, what, z.store.Stats().Queries-before)
}

func (z zone) set(scope databucket.Scope, key, value string) {
	z.step(fmt.Sprintf("set %s %s = %s", scope, key, value), func() error { return z.store.Set(z.ctx, scope, key, value) })
}

func (z zone) get(scope databucket.Scope, key, want string) {
	z.expect(scope, key, want, func() (string, bool, error) { return z.store.Get(z.ctx, scope, key) })
}

func (z zone) expect(scope databucket.Scope, key, want string, get func() (string, bool, error)) {
	z.step(fmt.Sprintf("get %s %s: %s", scope, key, want), func() error {
		value, ok, err := get()
		if !ok {
			value = absent
		}
		if err == nil && value != want {
			return fmt.Errorf("it is %s", value)
		}
		return err
	})
}

// awaitEvent watches a global until another zone sets it.
func (z zone) awaitEvent(other zone) {
	var event *databucket.Watch
	z.step("watch global event", func() (err error) {
		event, err = z.store.Watch(z.ctx, global, "event")
		return err
	})
	other.set(global, "event", "invasion")
	z.step("the next poll brings the event: invasion", func() error {
		defer event.Stop()
		select {
		case <-event.Changed():
		case <-time.After(time.Minute):
		case <-z.ctx.Done():
		}
		if value, _ := event.Value(); value != "invasion" {
			return errors.Join(fmt.Errorf("the watch has %q", value), event.Err())
		}
		return nil
	})
}
