package databucket_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

type modelKey struct {
	scope databucket.Scope
	key   string
}

type modelBucket struct {
	value   string
	expires int64
}

// TestModel drives three stores against a plain map. A store's read must be
// exact unless another store has written that key since this one last loaded,
// unloaded or refreshed its owner; then it may be any value since.
func TestModel(t *testing.T) {
	t.Parallel()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
	}
	if flag.Lookup("rapid.checks").Value.String() == "100" {
		must(t, flag.Set("rapid.checks", "25"))
	}
	keys := []string{"a", "A", "e", "é", "E", "b", "ss", "ß", "s", "y", "ü", "a "}
	scopes := []databucket.Scope{alice, alice, databucket.Bot(1), databucket.Zone(1, 1), global}
	for _, table := range append([]string{"utf8mb4_general_ci with triggers", "utf8mb4_bin", "utf8mb4_turkish_ci"}, collations...) {
		t.Run(table, func(t *testing.T) {
			collation, triggers := strings.CutSuffix(table, " with triggers")
			z := openZone(t, collated(t, collation))
			if triggers {
				z.sql.AddTriggers()
			}
			// The unique index says which keys are one bucket.
			bucketOf := map[string]string{}
			for _, key := range keys {
				z.sql.Do("INSERT INTO data_buckets (`key`) VALUES (?) ON DUPLICATE KEY UPDATE id = id", key)
				bucketOf[key] = z.sql.Text("SELECT id FROM data_buckets WHERE `key` = ?", key)
			}
			rapid.Check(t, func(rt *rapid.T) {
				z.sql.Do("DELETE FROM data_buckets")
				m := &model{z: z, truth: map[modelKey]modelBucket{}}
				for i := range m.stores {
					m.stores[i], m.stale[i] = z.Fork(), map[modelKey][]modelBucket{}
					defer m.stores[i].Close()
				}
				for range 80 {
					key := rapid.SampledFrom(keys).Draw(rt, "key")
					m.step(rt, rapid.IntRange(0, 2).Draw(rt, "store"), key, modelKey{rapid.SampledFrom(scopes).Draw(rt, "scope"), bucketOf[key]})
				}
			})
		})
	}
}

type model struct {
	z      zone
	stores [3]*databucket.Store
	truth  map[modelKey]modelBucket
	stale  [3]map[modelKey][]modelBucket // older values that each store may still give
}

func (m *model) visible(b modelBucket) string {
	return orNone(b.value, b.value != "" && (b.expires == 0 || m.z.clock.Now().Unix() <= b.expires))
}

func (m *model) write(store int, k modelKey, b modelBucket) {
	for i := range m.stale {
		if k.scope.CanCache() {
			m.stale[i][k] = append(m.stale[i][k], m.truth[k])
		}
	}
	delete(m.stale[store], k)
	m.truth[k] = b
}

func (m *model) synced(store int, scope databucket.Scope) {
	for k := range m.stale[store] {
		if k.scope == scope {
			delete(m.stale[store], k)
		}
	}
}

func (m *model) step(rt *rapid.T, i int, key string, k modelKey) {
	s, ctx, now := m.stores[i], m.z.t.Context(), m.visible(m.truth[k])
	next, expiry := modelBucket{value: strconv.Itoa(rapid.IntRange(1, 3).Draw(rt, "value"))}, databucket.Expiry{}
	if ttl := rapid.Int64Range(0, 3).Draw(rt, "ttl"); ttl > 0 {
		next.expires, expiry = m.z.clock.Now().Unix()+ttl, databucket.TTL(time.Duration(ttl)*time.Second)
	}
	var got, want string
	var ok bool
	var err error
	op := rapid.SampledFrom(strings.Fields("get set get load get delete incr claim swap take fresh unload refresh tick")).Draw(rt, "op")
	switch op {
	case "get":
		got, ok, err = s.Get(ctx, k.scope, key)
		got, want = orNone(got, ok), now
		for _, old := range m.stale[i][k] {
			if m.visible(old) == got {
				want = got
			}
		}
	case "fresh":
		got, ok, err = s.Get(ctx, k.scope, key, databucket.Fresh())
		got, want = orNone(got, ok), now
	case "set":
		err = s.Set(ctx, k.scope, key, next.value, expiry)
		m.write(i, k, next)
	case "delete":
		ok, err = s.Delete(ctx, k.scope, key)
		got, want = orNone("", ok), orNone("", now != none)
		m.write(i, k, modelBucket{})
	case "take":
		got, ok, err = s.Take(ctx, k.scope, key)
		got, want = orNone(got, ok), now
		if ok {
			m.write(i, k, modelBucket{})
		}
	case "incr":
		var sum int64
		sum, err = s.Incr(ctx, k.scope, key, 1, expiry)
		n, _ := strconv.Atoi(now)
		next.value = strconv.Itoa(n + 1)
		if now != none {
			next.expires = m.truth[k].expires
		}
		got, want = strconv.FormatInt(sum, 10), next.value
		m.write(i, k, next)
	case "claim", "swap":
		wins := now == none
		if op == "claim" {
			ok, err = s.SetIfAbsent(ctx, k.scope, key, next.value, expiry)
		} else {
			wins = now == "1"
			ok, err = s.CompareAndSwap(ctx, k.scope, key, "1", next.value, expiry)
		}
		got, want = orNone("", ok), orNone("", wins)
		if !wins {
			next = m.truth[k]
		}
		m.write(i, k, next)
	case "load":
		if k.scope.CanCache() {
			err = s.Load(ctx, k.scope)
			m.synced(i, k.scope)
		}
	case "unload":
		s.Unload(k.scope)
		m.synced(i, k.scope)
	case "refresh":
		err = s.Refresh(ctx)
		clear(m.stale[i])
	case "tick":
		m.z.clock.Advance(time.Second)
	}
	if err = errors.Join(err, s.CheckInvariants()); err != nil || got != want {
		rt.Fatalf("store %d: %s %v %q = %q, %v; want %q", i, op, k.scope, key, got, err, want)
	}
}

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

// TestQueueModel gives the same calls to a Queue on one database and to a Store
// on another. The queue sends in the background, and meets lost replies, outages
// and refreshes. A second writer changes both databases alike.
func TestQueueModel(t *testing.T) {
	t.Parallel()
	for seed, collation := range []string{"utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_bin", "latin1_swedish_ci"} {
		t.Run(collation, func(t *testing.T) {
			m := newQueueModel(t, collation, uint64(seed))
			for range 16 {
				for range 30 {
					m.step()
				}
				m.flushAndCompare()
			}
			if m.answered < m.asked/3 {
				t.Errorf("Get answered only %d of %d reads", m.answered, m.asked)
			}
			if m.z.Stats().UnknownOutcomes == 0 || m.refused == 0 {
				t.Errorf("the run had %d lost replies and %d refused writes", m.z.Stats().UnknownOutcomes, m.refused)
			}
		})
	}
}

type queueModel struct {
	t        *testing.T
	random   *rand.Rand
	q        *queue
	z, other zone // the queue's store, and the second writer
	direct   zone // on the other database

	stale           bool // the second writer has written since the last refresh
	refused         int  // writes that the Store refused
	reported        int  // as of the last flush
	asked, answered int
}

var (
	modelScopes = []databucket.Scope{alice, alice, alice, databucket.Bot(1), databucket.Zone(1, 1), global}
	modelRows   = []string{"a", "A", "e", "é", "n", "N", "q", "q "}
	modelKeys   = append([]string{"q.x", "Q.x", "q.y", "q.x.z", "a.x", "é.x"}, modelRows...)
	modelValues = []string{"1", "-5", "007", "", "text", `{"x":4}`, fmt.Sprint(math.MaxInt64 - 1), fmt.Sprint(math.MinInt64 + 1)}
)

func newQueueModel(t *testing.T, collation string, seed uint64) *queueModel {
	m := &queueModel{t: t, random: rand.New(rand.NewPCG(seed, 17)), z: openZone(t, collated(t, collation))}
	clock := databucket.WithClock(m.z.clock.Now)
	m.other, m.direct = openZone(t, m.z.sql.DSN, clock), openZone(t, collated(t, collation), clock)
	must(t, m.z.Acquire(t.Context(), alice, databucket.Zone(1, 1)))
	must(t, m.z.LoadBots(t.Context(), alice.ID(), 1))
	m.q = m.z.queueWith(databucket.QueueConfig{Delay: 5 * time.Millisecond})
	return m
}

func pickOne[T comparable](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (m *queueModel) options() []databucket.WriteOption {
	ttl := databucket.TTL(time.Duration(m.random.IntN(5)-1) * time.Second)
	return [][]databucket.WriteOption{nil, nil, nil, {ttl}, {databucket.KeepExpiry()}, {ttl, databucket.KeepExpiry()}}[m.random.IntN(6)]
}

// expect compares the outcomes of one call. What the queue accepts and the Store refuses must be dropped.
func (m *queueModel) expect(queued, direct error) {
	m.t.Helper()
	switch {
	case errors.Is(direct, databucket.ErrInvalidExpiry):
		is(m.t, queued, databucket.ErrInvalidExpiry)
		return
	case direct != nil:
		m.refused++
	}
	must(m.t, queued)
}

func (m *queueModel) step() {
	ctx, scope, key := m.t.Context(), pickOne(m.random, modelScopes...), pickOne(m.random, modelKeys...)
	switch n := m.random.IntN(100); {
	case n < 25:
		value, opts := pickOne(m.random, modelValues...), m.options()
		m.expect(m.q.Set(scope, key, value, opts...), m.direct.Set(ctx, scope, key, value, opts...))
	case n < 55:
		delta, opts := pickOne[int64](m.random, 1, 1, -1, 0, 3, math.MaxInt64), m.options()
		for range 1 + m.random.IntN(3) {
			m.expect(m.q.Incr(scope, key, delta, opts...), errOf(m.direct.Incr(ctx, scope, key, delta, opts...)))
		}
	case n < 68:
		m.expect(m.q.Delete(scope, key), errOf(m.direct.Delete(ctx, scope, key)))
	case n < 76:
		key = "shared"
		m.expect(m.q.Incr(scope, key, 1), errOf(m.direct.Incr(ctx, scope, key, 1)))
	case n < 80:
		m.expect(errOf(m.other.Incr(ctx, scope, "shared", 1000)), errOf(m.direct.Incr(ctx, scope, "shared", 1000)))
		m.stale = true
	case n < 86:
		m.z.clock.Advance(time.Second)
	case n < 92:
		if m.z.Refresh(ctx) == nil {
			m.stale = false
		}
	case n < 95:
		m.z.tap.LoseReply(pickOne(m.random, "COMMIT", "COMMIT", "COMMIT", "FOR UPDATE", "databucket_receipts"), 0)
	default:
		m.z.tap.SetDown(n == 99)
	}
	m.compareRead(scope, key)
	if !m.stale {
		m.compareRead(scope, "shared")
	}
}

func (m *queueModel) compareRead(scope databucket.Scope, key string) {
	m.t.Helper()
	if key == "shared" && m.stale {
		return
	}
	m.asked++
	value, ok, err := m.q.Get(scope, key)
	if !errors.Is(err, databucket.ErrNotCached) {
		must(m.t, err)
		m.answered++
		m.direct.want(scope, key, orNone(value, ok), databucket.Fresh())
	}
}

func (m *queueModel) flushAndCompare() {
	m.t.Helper()
	m.z.tap.SetDown(false)
	if err := m.q.tryFlush(); m.refused > m.reported {
		testkit.Fails(m.t, err, fmt.Sprint(m.refused-m.reported, " write"))
	} else {
		must(m.t, err)
	}
	m.reported = m.refused
	testkit.Equal(m.t, "writes dropped", len(m.q.causes), m.refused)

	// A row that is deleted and made again within one batch keeps its old spelling.
	for _, key := range append([]string{"shared"}, modelRows...) {
		const live = "SELECT character_id, bot_id, zone_id, value, expires FROM data_buckets WHERE `key` = ? AND expires NOT BETWEEN 1 AND ? ORDER BY 1, 2, 3"
		over := m.z.clock.Now().Unix() - 1
		testkit.Equal(m.t, "the rows of "+key, m.z.sql.Text(live, key, over), m.direct.sql.Text(live, key, over))
	}

	// With nothing waiting, the second writer may change anything.
	scope, key, value := pickOne(m.random, modelScopes...), pickOne(m.random, modelRows...), pickOne(m.random, modelValues...)
	m.other.set(scope, key, value)
	m.direct.set(scope, key, value)
	testkit.Await(m.t, "a refresh", func() bool { return m.z.Refresh(m.t.Context()) == nil })
	m.stale = false
}
