package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/databucket/databucket"
)

// A ledger is a set of keys that one writer always gives one number, which only
// rises. That makes the model of concurrent reads simple: each read is at least
// the last commit that had returned, at most the last that had begun, and never
// less than the reader's own last read of any of the keys.
type ledger struct {
	keys            []modelKey
	begun, returned atomic.Int64
}

func newLedger(first, last databucket.Scope, name string) *ledger {
	l := new(ledger)
	for i := range 40 {
		scope := first
		if i >= 20 {
			scope = last
		}
		l.keys = append(l.keys, modelKey{scope, name + strconv.Itoa(i)})
	}
	return l
}

func (l *ledger) write(ctx context.Context, s *databucket.Store, random *rand.Rand) error {
	n := l.begun.Add(1)
	defer l.returned.Store(n)
	value, oneScope := strconv.FormatInt(n, 10), l.keys[0].scope == l.keys[len(l.keys)-1].scope
	values, buckets := map[string]string{}, []databucket.Bucket{}
	for _, k := range l.keys {
		values[k.key], buckets = value, append(buckets, databucket.Bucket{Scope: k.scope, Key: k.key, Value: value})
	}
	switch way := random.IntN(4); {
	case way == 0:
		return s.Transact(ctx, func(tx *databucket.Tx) (err error) {
			for _, k := range l.keys {
				err = errors.Join(err, errOf(tx.Incr(k.scope, k.key, 1)))
			}
			return err
		})
	case way == 1 || !oneScope:
		return errOf(s.Restore(ctx, buckets, true))
	}
	return s.SetMany(ctx, l.keys[0].scope, values)
}

// read returns the number that a random key has.
func (l *ledger) read(ctx context.Context, s *databucket.Store, random *rand.Rand, last int64) (int64, error) {
	k, least := l.keys[random.IntN(len(l.keys))], max(last, l.returned.Load())
	value, _, err := s.Get(ctx, k.scope, k.key)
	n, _ := strconv.ParseInt(value, 10, 64) // absent is 0
	if most := l.begun.Load(); err == nil && (n < least || n > most) {
		err = fmt.Errorf("%s %s = %d, want %d to %d", k.scope, k.key, n, least, most)
	}
	return n, err
}

func TestConcurrentModel(t *testing.T) {
	t.Parallel()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(4, runtime.GOMAXPROCS(0))))
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onBothTables(t, func(t *testing.T, z zone) {
				ctx, pet := t.Context(), databucket.Bot(1)
				z.load(alice, pet)
				var calls []func() error
				var writing atomic.Int32
				add := func(more func(step int) bool, call func(*rand.Rand) error, done func()) {
					random := rand.New(rand.NewPCG(seed, uint64(len(calls))))
					calls = append(calls, func() (err error) {
						defer done()
						for step := 0; err == nil && more(step); step++ {
							err = call(random)
						}
						return err
					})
				}
				whileWriting := func(int) bool { return writing.Load() > 0 }
				for _, l := range []*ledger{newLedger(alice, alice, "one"), newLedger(alice, pet, "two")} {
					writing.Add(1)
					add(func(step int) bool { return step < 40 }, func(random *rand.Rand) (err error) {
						if random.IntN(8) == 0 {
							err = z.Refresh(ctx)
						}
						return errors.Join(err, l.write(ctx, z.Store, random), z.CheckInvariants())
					}, func() { writing.Add(-1) })
					var last int64
					add(whileWriting, func(random *rand.Rand) (err error) {
						for i := 0; i < 100 && err == nil; i++ {
							last, err = l.read(ctx, z.Store, random, last)
						}
						runtime.Gosched()
						return err
					}, func() {})
				}
				must(t, errors.Join(atOnce(calls)...))
			})
		})
	}
}
