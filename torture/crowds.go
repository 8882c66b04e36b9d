package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
)

const (
	crowdStores  = 50
	crowdCallers = 200
)

var (
	errCrowdCallFailed = errors.New("a call failed on a healthy server")
	errCrowdResult     = errors.New("a crowd left a wrong result")
	errRefused         = errors.New("the function refuses")
)

// A crowd is many callers, on stores that each have a pool of their own. On a
// cluster they all use one node.
type crowd struct {
	*world
	db     *sql.DB // the crowds have a database of their own, since some empty it
	stores []*databucket.Store
	calls  int
}

// A caller is one of a crowd, at one of its calls.
type caller struct {
	*databucket.Store
	id, call int
}

// checkCrowds has all the callers want the same absent keys, and then one client. No call may fail.
func (w *world) checkCrowds(ctx context.Context) (_ string, err error) {
	if w.crowdCalls == 0 {
		return "no crowds", nil
	}
	scratch, err := dbserver.NewMigrated(ctx, w.nodes[0].DSN())
	if err != nil {
		return "", err
	}
	c := &crowd{world: w}
	if c.db, err = sql.Open("mysql", scratch.DSN+"?interpolateParams=true"); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, c.db.Close(), scratch.Drop()) }()
	for range crowdStores {
		s, err := databucket.Open(ctx, scratch.DSN, databucket.WithTimeout(w.crowdTimeout), databucket.WithLogger(nil))
		if err != nil {
			return "", err
		}
		defer s.Close()
		c.stores = append(c.stores, s)
	}
	if err := c.stores[0].Set(ctx, databucket.Global(), "present_flag", "1"); err != nil {
		return "", err
	}
	// Sets racing Deletes come first, and open the connections before anything is timed.
	if err := c.setAndDelete(ctx); err != nil {
		return "", err
	}
	present, presentErr := c.readFlag(ctx, "present_flag")
	absent, absentErr := c.readFlag(ctx, "absent_flag")
	if err := errors.Join(presentErr, absentErr); err != nil {
		return "", err
	}
	if err := errors.Join(c.refuseOnce(ctx), c.replace(ctx), c.setMany(ctx), c.toggle(ctx), c.wantAbsentKeys(ctx), c.acquire(ctx)); err != nil {
		return "", err
	}
	return fmt.Sprintf("crowds of %d callers on %d stores: %d calls, and none failed; transactions took %.2f times as long with a flag absent as with it present",
		crowdCallers, crowdStores, c.calls, float64(absent)/float64(present)), nil
}

// rush has every caller make its calls, all at once.
func (c *crowd) rush(name string, call func(caller) error) error {
	return c.rushTimes(name, c.crowdCalls, call)
}

func (c *crowd) rushTimes(name string, calls int, call func(caller) error) error {
	var failures atomic.Int64
	var first atomic.Pointer[error]
	var callers sync.WaitGroup
	start := make(chan struct{})
	for id := range crowdCallers {
		callers.Go(func() {
			<-start
			for n := range calls {
				if err := call(caller{c.stores[id%crowdStores], id, n}); err != nil {
					failures.Add(1)
					first.CompareAndSwap(nil, &err)
				}
			}
		})
	}
	close(start)
	callers.Wait()
	c.calls += crowdCallers * calls
	if failures.Load() > 0 {
		return fmt.Errorf("%s: %w, %d times of %d; the first: %w", name, errCrowdCallFailed, failures.Load(), crowdCallers*calls, *first.Load())
	}
	return nil
}

func (c *crowd) newAccount() databucket.Scope { return databucket.Account(c.newClient().ID()) }

// expect checks what a crowd has left in an account.
func (c *crowd) expect(ctx context.Context, name string, scope databucket.Scope, right func(map[string]int64) bool) error {
	stored, err := numbers(ctx, c.db, scope)
	if err == nil && !right(stored) {
		return fmt.Errorf("%s: %w: %v", name, errCrowdResult, stored)
	}
	return err
}

// readFlag times transactions that read one global flag, and count in a key of the caller's own.
func (c *crowd) readFlag(ctx context.Context, flag string) (time.Duration, error) {
	name, scope, start := "transactions that read "+flag, c.newAccount(), time.Now()
	err := c.rush(name, func(me caller) error {
		if c.flaw == gapLocks {
			return c.lockGap(ctx, flag, me)
		}
		return me.Transact(ctx, func(tx *databucket.Tx) error {
			_, _, err := tx.Get(databucket.Global(), flag)
			return errors.Join(err, errOf(tx.Incr(scope, strconv.Itoa(me.id), 1)))
		})
	})
	took := time.Since(start)
	if err != nil {
		return 0, err
	}
	return took, c.expect(ctx, name, scope, func(stored map[string]int64) bool {
		for id := range crowdCallers {
			if stored[strconv.Itoa(id)] != int64(c.crowdCalls) {
				return false
			}
		}
		return true
	})
}

// lockGap is how plain SQL would read an absent flag, and write beside it.
func (c *crowd) lockGap(ctx context.Context, flag string, me caller) error {
	if me.id >= crowdStores {
		return nil // fewer callers deadlock too, and the server finds it much sooner
	}
	tx, err := c.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return err
	}
	_, lockErr := tx.ExecContext(ctx, "SELECT id FROM data_buckets WHERE `key` = ? FOR UPDATE", flag)
	_, err = tx.ExecContext(ctx, "INSERT INTO data_buckets (`key`, value) VALUES (?, '1')", fmt.Sprint(flag, me.id, "_", me.call))
	return errors.Join(lockErr, err, tx.Rollback())
}

// refuseOnce has every function refuse one reward, and then none.
func (c *crowd) refuseOnce(ctx context.Context) error {
	const name = "Once whose function refuses"
	scope := c.newAccount()
	var ran atomic.Int64
	for _, refusal := range []error{errRefused, nil} {
		err := c.rush(name, func(me caller) error {
			paid, err := me.Once(ctx, databucket.Global(), "reward_"+scope.String(), func(tx *databucket.Tx) error {
				if _, err := tx.Incr(scope, "paid", 1); err != nil {
					return err
				}
				return refusal
			})
			if paid {
				ran.Add(1)
			}
			if errors.Is(err, refusal) {
				return nil
			}
			return fmt.Errorf("got %v, want %v", err, refusal) //nolint:errorlint // either may be nil
		})
		if err != nil {
			return err
		}
	}
	return c.expect(ctx, name, scope, func(stored map[string]int64) bool { return stored["paid"] == 1 && ran.Load() == 1 })
}

// replace must leave the buckets of one caller, and nothing else.
func (c *crowd) replace(ctx context.Context) error {
	const name = "Replaces of one scope"
	scope := c.newAccount()
	err := c.rush(name, func(me caller) error {
		id := strconv.Itoa(me.id)
		return me.Replace(ctx, scope, []databucket.Bucket{{Key: "last", Value: id}, {Key: "own" + id, Value: "1"}})
	})
	if err != nil {
		return err
	}
	return c.expect(ctx, name, scope, func(stored map[string]int64) bool {
		return len(stored) == 2 && stored[fmt.Sprint("own", stored["last"])] == 1
	})
}

// setMany writes pairs of keys that are new in each call, and each pair must stay equal.
func (c *crowd) setMany(ctx context.Context) error {
	const name, pairs = "overlapping SetManys", 10
	scope := c.newAccount()
	key := func(side string, call, pair int) string { return fmt.Sprint(side, call*pairs+pair) }
	err := c.rush(name, func(me caller) error {
		values := map[string]string{}
		for _, pair := range []int{me.id % pairs, me.id / pairs % pairs} {
			values[key("left", me.call, pair)], values[key("right", me.call, pair)] = strconv.Itoa(me.id), strconv.Itoa(me.id)
		}
		return me.SetMany(ctx, scope, values)
	})
	if err != nil {
		return err
	}
	return c.expect(ctx, name, scope, func(stored map[string]int64) bool {
		for pair := range pairs * c.crowdCalls {
			if stored[key("left", 0, pair)] != stored[key("right", 0, pair)] {
				return false
			}
		}
		return len(stored) == 2*pairs*c.crowdCalls
	})
}

func (c *crowd) setAndDelete(ctx context.Context) error {
	scope := c.newAccount()
	return c.rush("Sets racing Deletes", func(me caller) error {
		key := strconv.Itoa(rand.IntN(3))
		if (me.id+me.call)%2 == 0 {
			return me.Set(ctx, scope, key, "1")
		}
		return errOf(me.Delete(ctx, scope, key))
	})
}

// toggle keeps creating and deleting one row, through transactions and through a nested key.
func (c *crowd) toggle(ctx context.Context) error {
	scope := c.newAccount()
	err := c.rush("transactions that set and delete one key", func(me caller) error {
		return me.Transact(ctx, func(tx *databucket.Tx) error {
			if (me.id+me.call)%2 == 0 {
				return tx.Set(scope, "flat", "1")
			}
			return errOf(tx.Delete(scope, "flat"))
		})
	})
	return errors.Join(err, c.rush("Sets racing Deletes of a nested key", func(me caller) error {
		if (me.id+me.call)%2 == 0 {
			return me.Set(ctx, scope, "nested.key", "1")
		}
		return errOf(me.Delete(ctx, scope, "nested.key"))
	}))
}

// acquire must leave one store that can write to the client.
func (c *crowd) acquire(ctx context.Context) error {
	const name = "Acquires of one client"
	client := c.newClient()
	if err := c.rush(name, func(me caller) error { return me.Acquire(ctx, client) }); err != nil {
		return err
	}
	for _, s := range c.stores {
		if _, err := s.Incr(ctx, client, "holders", 1); err != nil && !errors.Is(err, databucket.ErrNotOwner) {
			return err
		}
	}
	return c.expect(ctx, name, client, func(stored map[string]int64) bool { return stored["holders"] == 1 })
}
