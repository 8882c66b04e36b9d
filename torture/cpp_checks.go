package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/databucket/databucket/internal/sqlconn"
)

// These checks are what we promise beside a C++ zone. No bucket in a run is given
// an expiry, so an expired row can only be one of the library's own making.
var (
	errForeignRow   = errors.New("data_buckets has a row that no caller wrote")
	errCppWriteLost = errors.New("a C++ zone lost a write")
	errReceiptLost  = errors.New("a reward was not paid once beside a C++ zone")
	errIDsWasted    = errors.New("ids were used without creating rows")
)

const errDuplicate, errDeadlock = 1062, 1213

// peek has a zone read an absent global in a transaction that writes nothing.
func (w *world) peek(ctx context.Context, p *process, key string) Reply {
	reply := p.do(Request{Op: "peek", Scope: "global", Key: key})
	if w.flaw == markAbsent {
		_, _ = w.db.ExecContext(ctx, "INSERT IGNORE INTO data_buckets (`key`, expires) VALUES (?, 1)", key) // the check shows if it worked
	}
	return reply
}

// playCpp has a C++ zone create globals throughout a round. Between its miss and
// its INSERT, one of our transactions has read the key, and another is reading it.
func (r *round) playCpp(ctx context.Context) {
	cpp := &cppZone{db: r.db}
	for i := 0; !r.over.Load(); i++ {
		key := fmt.Sprint("cpp", r.suffix, "_", i)
		_, err := cpp.find(ctx, key)
		if err == nil {
			r.peek(ctx, r.zones[i%zoneCount].process.Load(), key)
			var reader sync.WaitGroup
			reader.Go(func() { r.peek(ctx, r.zones[(i+1)%zoneCount].process.Load(), key) })
			_, err = cpp.insert(ctx, key, 1)
			reader.Wait()
		}
		switch {
		case err == nil:
			r.cppInserts.Add(1)
		// A fault can break its connection too, and a cluster calls a node's trouble a deadlock.
		case !r.faulty, sqlconn.ServerError(err, errDuplicate), len(r.nodes) == 1 && sqlconn.ServerError(err, errDeadlock):
			r.fail(fmt.Errorf("%w: %s: %w", errCppWriteLost, key, err))
		}
		for range 4 {
			r.awaitTick()
		}
	}
}

// checkCppZone has the checks that need a table on which nothing else is happening.
func (w *world) checkCppZone(ctx context.Context) (string, error) {
	if err := w.startZones(ctx, calmTimeout); err != nil {
		return "", err
	}
	cpp, prefix := &cppZone{db: w.db}, w.newClient().String()+" "
	rewards := w.rewards / 2
	for reward := range rewards {
		if err := w.payBesideReads(ctx, cpp, prefix+strconv.Itoa(reward), reward); err != nil {
			return "", err
		}
	}
	if err := errors.Join(w.rewriteItsRow(ctx, cpp, prefix+"shared"), w.createRows(ctx, prefix+"new")); err != nil {
		return "", err
	}
	return fmt.Sprintf("C++ zone: %d rewards each paid once while it read their receipts; its updates by id were kept; "+
		"only new rows used ids, and each row was a caller's", rewards), nil
}

// payBesideReads asks whether a reward is due, and then pays it from two zones in turn.
func (w *world) payBesideReads(ctx context.Context, cpp *cppZone, receipt string, turn int) error {
	var over atomic.Bool
	var reads sync.WaitGroup
	var readErr error
	reads.Go(func() {
		for last := false; !last && readErr == nil; {
			last = over.Load()
			_, readErr = cpp.find(ctx, receipt)
		}
	})
	zone := func(i int) *process { return w.zones[(turn+i)%zoneCount].process.Load() }
	pay := Request{Op: "once", Scope: "global", Key: receipt}
	replies := [...]Reply{w.peek(ctx, zone(0), receipt), zone(1).do(pay)}
	over.Store(true)
	reads.Wait()
	again, paid := zone(2).do(pay), zone(3).do(Request{Op: "get", Scope: "global", Key: "paid" + receipt})
	switch {
	case readErr != nil:
		return readErr
	case replies != [...]Reply{{}, {OK: true}} || again != Reply{} || paid != Reply{Value: 1, OK: true}:
		return fmt.Errorf("%w: %s: the look and the payment gave %+v, the second payment %+v, and the count is %+v", errReceiptLost, receipt, replies, again, paid)
	case cpp.foundExpired > 0:
		return fmt.Errorf("%w: a C++ zone found %s expired, and deleted it", errForeignRow, receipt)
	}
	return nil
}

// calls makes some in the first zone, whose node is the one that hands out w.db's ids.
func (w *world) calls(requests ...Request) error {
	for _, q := range append(requests, Request{Op: "flush"}) {
		q.Scope = "global"
		if reply := w.zones[0].process.Load().do(q); reply.Err != "" {
			return fmt.Errorf("%s: %s", q.Op, reply.Err)
		}
	}
	return nil
}

// rewriteItsRow takes turns with a C++ zone at a row whose id that remembers.
func (w *world) rewriteItsRow(ctx context.Context, cpp *cppZone, key string) error {
	id, err := cpp.insert(ctx, key, 0)
	if err != nil {
		return err
	}
	for i, op := range []string{"set", "incr", "claim", "swap", "set pair", "duel", "queue set", "queue incr"} {
		turn := int64(i)
		ids, err := idsUsed(ctx, w.db, func() error {
			other := map[bool]string{true: key + " absent", false: key}[op == "duel"]
			return w.calls(Request{Op: op, Key: key, Other: other, Old: turn, Value: 1000})
		})
		if err := errors.Join(err, cpp.update(ctx, id, turn+1)); err != nil {
			return err
		}
		if ids > 0 {
			return fmt.Errorf("%w: %s of a row that exists used %d", errIDsWasted, op, ids)
		}
		if got := w.zones[1].process.Load().do(Request{Op: "get", Scope: "global", Key: key}); got != (Reply{Value: turn + 1, OK: true}) {
			return fmt.Errorf("%w: after our %s, it wrote %d by id, and we read %+v", errCppWriteLost, op, turn+1, got)
		}
	}
	return nil
}

// createRows wants each call on absent keys to leave the caller's rows alone, with one id for each.
func (w *world) createRows(ctx context.Context, prefix string) error {
	for i, c := range []struct {
		op, path string
		rows     int64
	}{
		{"set", "", 1}, {"set", ".nested", 1}, {"incr", "", 1}, {"claim", "", 1}, {"set pair", "", 2}, {"once", "", 2}, {"duel", "", 1},
		{"queue set", "", 1}, {"queue incr", "", 1},
		{"peek", "", 0}, {"swap", "", 0}, {"take", "", 0}, {"delete", "", 0}, {"delete", ".nested", 0}, {"queue delete", "", 0},
	} {
		key := prefix + strconv.Itoa(i)
		var before, after int64
		const count = "SELECT COUNT(*) FROM data_buckets"
		ids, err := idsUsed(ctx, w.db, func() error {
			return errors.Join(w.db.QueryRowContext(ctx, count).Scan(&before),
				w.calls(Request{Op: c.op, Key: key + c.path, Other: key + " too", Value: 1}), w.db.QueryRowContext(ctx, count).Scan(&after))
		})
		switch {
		case err != nil:
			return err
		case after-before != c.rows:
			return fmt.Errorf("%w: %s of %q made %d rows, not %d", errForeignRow, c.op, key+c.path, after-before, c.rows)
		case ids != c.rows:
			return fmt.Errorf("%w: %s of %q used %d for %d rows", errIDsWasted, c.op, key+c.path, ids, c.rows)
		}
	}
	return nil
}
