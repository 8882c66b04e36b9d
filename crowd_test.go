package databucket_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

const crowdStores, crowdCallers, crowdRounds = 50, 200, 2

// nextID is the id that a new row gets.
func (z zone) nextID() int {
	z.t.Helper()
	z.sql.Do("INSERT INTO data_buckets (`key`, value) VALUES (UUID(), '')")
	id, err := strconv.Atoi(z.sql.Text("SELECT MAX(id) FROM data_buckets"))
	must(z.t, err)
	z.sql.Do("DELETE FROM data_buckets WHERE id = ?", id)
	return id + 1
}

func TestNoCallFailsInACrowd(t *testing.T) {
	t.Parallel()
	// Each store has a pool of its own, as each process would.
	z, ctx := openZone(t, testkit.Private(t, "--innodb-flush-log-at-trx-commit=2")).withInventory(), t.Context()
	stores := make([]*databucket.Store, crowdStores)
	for i := range stores {
		stores[i] = openZone(t, z.sql.DSN).Store
	}
	refusing := func(err error) error {
		if errors.Is(err, errBroken) && errors.Is(errBroken, err) {
			return nil
		}
		return fmt.Errorf("want the function's own error, got: %w", err)
	}
	for _, scope := range []databucket.Scope{global, alice} {
		for _, c := range []struct {
			name    string
			call    func(s *databucket.Store, random *rand.Rand) error
			usesIDs bool // it really creates rows
		}{
			{"read an absent key", func(s *databucket.Store, _ *rand.Rand) error {
				return s.Transact(ctx, func(tx *databucket.Tx) error { return errOf2(tx.Get(scope, "flag")) })
			}, false},
			{"read an absent key, and write another", func(s *databucket.Store, _ *rand.Rand) error {
				return s.Transact(ctx, func(tx *databucket.Tx) error {
					return errors.Join(errOf2(tx.Get(scope, "flag")), errOf(tx.Incr(global, "n", 1)))
				})
			}, false},
			{"refuse", func(s *databucket.Store, _ *rand.Rand) error {
				return refusing(errOf(s.Once(ctx, scope, "receipt", func(*databucket.Tx) error { return errBroken })))
			}, false},
			{"run SQL, and refuse", func(s *databucket.Store, _ *rand.Rand) error {
				return refusing(errOf(s.Once(ctx, scope, "receipt", func(tx *databucket.Tx) error {
					if err := grantSword(tx); err != nil {
						return err
					}
					return errBroken
				})))
			}, false},
			{"replace", func(s *databucket.Store, random *rand.Rand) error {
				return s.Replace(ctx, scope, []databucket.Bucket{{Key: fmt.Sprint("k", random.IntN(20))}})
			}, true},
			{"set many", func(s *databucket.Store, random *rand.Rand) error {
				values := map[string]string{}
				for range 4 {
					values[fmt.Sprint("k", random.IntN(100))] = "v"
				}
				return s.SetMany(ctx, scope, values)
			}, true},
			{"claim and take", func(s *databucket.Store, _ *rand.Rand) error {
				return errors.Join(errOf(s.SetIfAbsent(ctx, scope, "k", "v")), errOf2(s.Take(ctx, scope, "k")))
			}, true},
			{"set and delete", func(s *databucket.Store, random *rand.Rand) error {
				if random.IntN(2) == 0 {
					return errOf(s.Delete(ctx, scope, "k"))
				}
				return s.Set(ctx, scope, "k", "v")
			}, true},
			{"set and delete in transactions", func(s *databucket.Store, random *rand.Rand) error {
				remove := random.IntN(2) == 0
				return s.Transact(ctx, func(tx *databucket.Tx) error {
					if remove {
						return errOf(tx.Delete(scope, "k"))
					}
					return tx.Set(scope, "k", "v")
				})
			}, true},
			{"set and delete a nested key", func(s *databucket.Store, random *rand.Rand) error {
				if random.IntN(2) == 0 {
					return errOf(s.Delete(ctx, scope, "k.flag"))
				}
				return s.Set(ctx, scope, "k.flag", "v")
			}, true},
			{"acquire", func(s *databucket.Store, _ *rand.Rand) error { return s.Acquire(ctx, bob) }, true},
		} {
			t.Run(scope.String()+" "+c.name, func(t *testing.T) {
				z.sql.Do("DELETE FROM data_buckets")
				crowd := func(rounds int) {
					calls := make([]func() error, crowdCallers)
					for i := range calls {
						random := rand.New(rand.NewPCG(uint64(rounds), uint64(i)))
						calls[i] = func() (err error) {
							for range rounds {
								err = errors.Join(err, c.call(stores[i%len(stores)], random))
							}
							return err
						}
					}
					must(t, errors.Join(atOnce(calls)...))
				}
				crowd(crowdRounds)
				// Once the crowd has a row to wait on, it has no conflicts and uses no ids.
				if !c.usesIDs {
					first := z.nextID()
					crowd(1)
					testkit.Equal(t, "ids used", z.nextID()-first-1, 0)
				}
				testkit.Equal(t, "inventory", z.inventory(), "")
			})
		}
	}
}

func readAbsent(z zone, scope databucket.Scope, meanwhile func()) {
	z.t.Helper()
	must(z.t, z.Transact(z.t.Context(), func(tx *databucket.Tx) error {
		value, ok, err := tx.Get(scope, "flag")
		testkit.Equal(z.t, "flag", orNone(value, ok), none)
		meanwhile()
		return errors.Join(err, errOf(tx.Incr(global, "n", 1)))
	}))
}

func TestAPlaceholderStaysOnlyWhereNoCppZoneHasTheOwner(t *testing.T) {
	t.Parallel()
	onBothTables(t, func(t *testing.T, z zone) {
		z.load(alice)
		z.set(global, "n", "0")
		for scope, stays := range map[databucket.Scope]bool{global: true, databucket.NPC(1): true, alice: true, bob: false, databucket.Account(1): false} {
			readAbsent(z, scope, func() {})
			testkit.Equal(t, scope.String(), z.sql.Text("SELECT COUNT(*) FROM data_buckets WHERE `key` = 'flag'") == "1", stays)

			// It is absent to every call, and the next row that is created there has its id.
			first := z.nextID()
			if stays {
				readAbsent(z, scope, func() {})
				z.want(scope, "flag", none)
				z.del(scope, "flag", false)
				z.claim(scope, "flag", "me", true)
				testkit.Equal(t, "ids used", z.nextID()-first-1, 0)
				z.del(scope, "flag", true)
			}
		}
		readAbsent(z, global, func() {})
		must(t, errOf(z.Purge(t.Context())))
		testkit.Equal(t, "rows after Purge", z.sql.Text("SELECT `key` FROM data_buckets"), "n")
	})
}

// If the transaction's lock covered a neighbour's place in the index, this test would not end.
func TestAnAbsentKeyBlocksNoOtherOwner(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	other := openZone(t, z.sql.DSN)
	z.load(databucket.Client(50))
	for i := range uint64(5) {
		readAbsent(z, databucket.Client(50), func() {
			other.set(databucket.Client(45+i), "flag", "1")
			other.set(databucket.Client(55-i), "flag", "1")
		})
	}
}

// If a deletion scanned the table, it would wait for Bob's row, and this test would not end.
func TestDeletingMostOfATableWaitsForNoOtherOwner(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(bob, "locked", "1")
	z.session("START TRANSACTION", "SELECT id FROM data_buckets WHERE id = 1 FOR UPDATE")
	for _, remove := range []func() error{
		func() error { return z.Replace(t.Context(), alice, nil) },
		func() error { return errOf(z.DeletePrefix(t.Context(), alice, "")) },
	} {
		must(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "b": "1"}))
		z.sql.Text("ANALYZE TABLE data_buckets")
		must(t, remove())
		testkit.Equal(t, "table", z.table(), "locked|1")
	}
}
