package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/databucket/databucket"
)

// A want is what every caller of a crowd does to one scope, which is empty at first.
type want struct {
	name    string
	call    func(me caller, random *rand.Rand) error
	creates bool // it makes rows, and so may use ids
}

// present is the only row in the table when such a crowd begins.
const present = "n"

func wants(ctx context.Context, scope databucket.Scope) []want {
	readAbsent := func(tx *databucket.Tx) error {
		_, _, err := tx.Get(scope, "flag")
		return err
	}
	count := func(tx *databucket.Tx) error { return errOf(tx.Incr(databucket.Global(), present, 1)) }
	refuse := func(me caller, first func(*databucket.Tx) error) error {
		_, err := me.Once(ctx, scope, "receipt", func(tx *databucket.Tx) error {
			if err := first(tx); err != nil {
				return err
			}
			return errRefused
		})
		if errors.Is(err, errRefused) && errors.Is(errRefused, err) {
			return nil
		}
		return fmt.Errorf("want the function's own error, got: %w", err)
	}
	setOrDelete := func(key string) func(caller, *rand.Rand) error {
		return func(me caller, random *rand.Rand) error {
			if random.IntN(2) == 0 {
				return errOf(me.Delete(ctx, scope, key))
			}
			return me.Set(ctx, scope, key, "v")
		}
	}
	return []want{
		{"read an absent key", func(me caller, _ *rand.Rand) error { return me.Transact(ctx, readAbsent) }, false},
		{"read an absent key, and write another", func(me caller, _ *rand.Rand) error {
			return me.Transact(ctx, func(tx *databucket.Tx) error { return errors.Join(readAbsent(tx), count(tx)) })
		}, false},
		{"lock an absent key and a row in either order", func(me caller, _ *rand.Rand) error {
			steps := [...]func(*databucket.Tx) error{readAbsent, count}
			return me.Transact(ctx, func(tx *databucket.Tx) error { return errors.Join(steps[me.id%2](tx), steps[1-me.id%2](tx)) })
		}, false},
		{"refuse", func(me caller, _ *rand.Rand) error {
			return refuse(me, func(*databucket.Tx) error { return nil })
		}, false},
		{"run SQL, and refuse", func(me caller, _ *rand.Rand) error {
			return refuse(me, func(tx *databucket.Tx) error {
				_, err := tx.Exec("INSERT INTO inventory VALUES (1, 'sword')")
				return err
			})
		}, false},
		{"replace", func(me caller, random *rand.Rand) error {
			return me.Replace(ctx, scope, []databucket.Bucket{{Key: fmt.Sprint("k", random.IntN(20))}})
		}, true},
		{"set many", func(me caller, random *rand.Rand) error {
			values := map[string]string{}
			for range 4 {
				values[fmt.Sprint("k", random.IntN(100))] = "v"
			}
			return me.SetMany(ctx, scope, values)
		}, true},
		{"claim and take", func(me caller, _ *rand.Rand) error {
			_, claimErr := me.SetIfAbsent(ctx, scope, "k", "v")
			_, _, err := me.Take(ctx, scope, "k")
			return errors.Join(claimErr, err)
		}, true},
		{"set and delete", setOrDelete("k"), true},
		{"set and delete in transactions", func(me caller, random *rand.Rand) error {
			remove := random.IntN(2) == 0
			return me.Transact(ctx, func(tx *databucket.Tx) error {
				if remove {
					return errOf(tx.Delete(scope, "k"))
				}
				return tx.Set(scope, "k", "v")
			})
		}, true},
		{"set and delete a nested key", setOrDelete("k.flag"), true},
	}
}

// wantAbsentKeys sends each kind of crowd to the globals, and to a client.
func (c *crowd) wantAbsentKeys(ctx context.Context) error {
	if _, err := c.db.ExecContext(ctx, "CREATE TABLE inventory (id int PRIMARY KEY, item varchar(20)) ENGINE = InnoDB"); err != nil {
		return err
	}
	for _, scope := range []databucket.Scope{databucket.Global(), databucket.Client(42)} {
		for _, w := range wants(ctx, scope) {
			if err := c.want(ctx, w); err != nil {
				return fmt.Errorf("in %s: %w", scope, err)
			}
		}
	}
	return nil
}

func (c *crowd) want(ctx context.Context, w want) error {
	for _, reset := range []string{"DELETE FROM data_buckets", "INSERT INTO data_buckets (`key`, value) VALUES ('" + present + "', '0')"} {
		if _, err := c.db.ExecContext(ctx, reset); err != nil {
			return err
		}
	}
	ids, err := idsUsed(ctx, c.db, func() error {
		return c.rushTimes(w.name, min(c.crowdCalls, 2), func(me caller) error {
			return w.call(me, rand.New(rand.NewPCG(c.seed, uint64(me.id<<8|me.call))))
		})
	})
	if err != nil {
		return err
	}
	var rows, items int
	if err := c.db.QueryRowContext(ctx, "SELECT (SELECT COUNT(*) FROM data_buckets), (SELECT COUNT(*) FROM inventory)").Scan(&rows, &items); err != nil {
		return err
	}
	if items > 0 || !w.creates && (ids > 0 || rows > 1) {
		return fmt.Errorf("%s: %w: %d items, %d new rows and %d ids used", w.name, errCrowdResult, items, rows-1, ids)
	}
	return nil
}
