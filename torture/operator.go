package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/databucket/databucket/internal/testkit"
)

// toggleTriggers adds an audit trigger and a stamping one under the open stores,
// or takes them away. No worker may be running: a cluster forbids that.
func (w *world) toggleTriggers(ctx context.Context) error {
	for _, statement := range testkit.Triggers {
		words := strings.Fields(statement)
		if words[1] != "TRIGGER" && w.toggles > 0 {
			continue
		}
		if w.toggles%2 == 1 {
			statement = "DROP TRIGGER " + words[2]
		}
		if err := eventually(ctx, func() error { _, err := w.db.ExecContext(ctx, statement); return err }); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	w.toggles++
	return nil
}

// checkVanishedZone stops a zone inside a transaction. Its connections stay
// open and silent, as those of a host that has lost power do. The check has
// processes of its own, and mostly waits, so it can run beside others.
func (w *world) checkVanishedZone(ctx context.Context) (_ string, err error) {
	// Its locks are on its own node only, so the zone that waits for them is there too.
	settings := Settings{DSN: w.dsn, Timeout: 3 * time.Second}
	if !w.timed {
		settings.DSN = testkit.WithParams(settings.DSN, "wait_timeout=2")
	}
	gone, next := &zone{settings: settings}, &zone{settings: settings}
	for _, z := range []*zone{gone, next} {
		if err := z.restart(ctx); err != nil {
			return "", err
		}
		defer func() { err = errors.Join(err, z.process.Load().kill()) }()
	}
	q := Request{Op: "set", Scope: "npc:999999", Key: "vanished", Value: 1}
	if _, err := next.insist(ctx, q); err != nil {
		return "", err
	}
	q.Op = "hang"
	if _, err := gone.insist(ctx, q); err != nil {
		return "", err
	}
	start := time.Now()
	if err := gone.process.Load().cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return "", err
	}
	q.Op = "incr"
	sum, err := next.insist(ctx, q)
	waited := time.Since(start)
	if err == nil && (sum.Value != 2 || w.timed && waited > 30*time.Second) {
		err = fmt.Errorf("after a zone vanished, its row was free in %s and counted %d, not 2", waited, sum.Value)
	}
	return fmt.Sprintf("vanished zone: its row was free after %s", waited.Round(time.Second)), err
}
