package databucket_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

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
	awaitTrue(m.t, "a refresh", func() bool { return m.z.Refresh(m.t.Context()) == nil })
	m.stale = false
}
