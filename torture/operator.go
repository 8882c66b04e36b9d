package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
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
// open and silent, as those of a host that has lost power do.
func (w *world) checkVanishedZone(ctx context.Context) (string, error) {
	gone, other := &w.zones[1], &w.zones[2]
	if !w.timed {
		gone.settings.DSN = testkit.WithParams(gone.settings.DSN, "wait_timeout=2")
	}
	if err := w.startZones(ctx, 3*time.Second); err != nil {
		return "", err
	}
	q := Request{Op: "set", Scope: "global", Key: "vanished", Value: 1}
	if _, err := other.insist(ctx, q); err != nil {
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
	defer gone.process.Swap(nil).kill() //nolint:errcheck // it cannot have crashed
	// Its locks are on its own node only, so a new process there must wait for them.
	if err := gone.restart(ctx); err != nil {
		return "", err
	}
	q.Op = "incr"
	sum, err := gone.insist(ctx, q)
	waited := time.Since(start)
	if err == nil && (sum.Value != 2 || w.timed && waited > 30*time.Second) {
		err = fmt.Errorf("after a zone vanished, its row was free in %s and counted %d, not 2", waited, sum.Value)
	}
	return fmt.Sprintf("vanished zone: its row was free after %s", waited.Round(time.Second)), err
}

// checkSwitchover moves the address from a primary to its replica, and leaves
// the old one up, under stores that count and one that only reads.
func (w *world) checkSwitchover(ctx context.Context) (_ string, err error) {
	pair, err := dbserver.StartPair(ctx)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, pair.Stop()) }()
	var addr atomic.Pointer[string]
	addr.Store(&pair.Primary.Addr)
	mysql.RegisterDialContext("moving", func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", *addr.Load())
	})
	stores := make([]*databucket.Store, zoneCount+1)
	for i := range stores {
		if stores[i], err = databucket.Open(ctx, strings.Replace(pair.DSN, "@tcp(", "@moving(", 1), databucket.WithLogger(nil)); err != nil {
			return "", err
		}
		defer stores[i].Close()
	}
	reader, global := stores[zoneCount], databucket.Global()
	var counted, refused, failedAfter atomic.Int64
	var moved, over atomic.Bool
	var writers sync.WaitGroup
	for _, s := range stores[:zoneCount] {
		writers.Go(func() {
			for !over.Load() {
				after := moved.Load()
				switch _, err := s.Incr(ctx, global, "n", 1); {
				case err == nil:
					counted.Add(1)
				case after:
					failedAfter.Add(1)
				default:
					refused.Add(1)
				}
			}
		})
	}
	await := func(n *atomic.Int64) error {
		goal := n.Load() + 100
		return eventually(ctx, func() error {
			if _, _, err := reader.Get(ctx, global, "n"); err != nil || n.Load() < goal {
				return errors.Join(err, errors.New("the zones make no progress"))
			}
			return nil
		})
	}
	err = errors.Join(await(&counted), pair.Demote(ctx), await(&refused), pair.Promote(ctx))
	addr.Store(&pair.Replica.Addr)
	moved.Store(true)
	start := time.Now()
	err = errors.Join(err, await(&counted))
	over.Store(true)
	writers.Wait()
	if err != nil || failedAfter.Load() > 0 {
		return "", errors.Join(err, fmt.Errorf("%d writes failed after the switchover", failedAfter.Load()))
	}
	if !w.timed {
		reader = stores[0] // which spares a test the minute
	}
	err = eventually(ctx, func() error {
		if value, _, err := reader.Get(ctx, global, "n"); value != strconv.FormatInt(counted.Load(), 10) {
			return errors.Join(err, fmt.Errorf("after the switchover a store reads %s, and %d were counted", value, counted.Load()))
		}
		return nil
	})
	return fmt.Sprintf("switchover: %d increments kept, %d refused as read-only, none failed afterwards; a reader had moved after %s",
		counted.Load(), refused.Load(), time.Since(start).Round(time.Second)), err
}
