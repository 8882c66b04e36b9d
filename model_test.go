package databucket_test

import (
	"errors"
	"flag"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/databucket/databucket"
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
