package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

// TestHoldModel drives three strict stores, whose statements it delays and whose
// calls it cancels. Triggers note each change of a token and each write, so the
// database itself says under whose hold a write committed. It checks that
//
//   - a write commits only under its own store's token, and not under a later one;
//   - a write that returned nil committed, and one that definitely failed did not;
//   - a store that is left alone never shuts itself out;
//   - an Acquire that failed never takes the owner from a later one;
//   - after a refresh, Held is true of the holder alone.
func TestHoldModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newHoldModel(t, seed)
			for round := range 12 {
				m.round(round%3 == 2)
			}
			m.checkLog()
		})
	}
}

// modelPet is the bot that LoadBots ties to Alice.
var modelPet = databucket.Bot(7)

type holdModel struct {
	t      *testing.T
	random *rand.Rand
	zones  [3]zone
	holder int // at the end of the last round
	writes []*modelWrite

	calls   sync.WaitGroup
	cancels []context.CancelFunc
	traps   []*wiretap.Trap
	// lateHolds are the traps on Acquire's write, which outlast the round.
	lateHolds []*wiretap.Trap
}

type modelWrite struct {
	zone   int
	newest atomic.Uint64 // the store's newest token, at a moment after the write began
	err    error
	alone  bool
}

func newHoldModel(t *testing.T, seed uint64) *holdModel {
	m, dsn := &holdModel{t: t, random: rand.New(rand.NewPCG(seed, 0))}, newZone(t).sql.DSN
	for i := range m.zones {
		m.zones[i] = openZone(t, dsn, databucket.WithStrictHolds(), databucket.WithMaxConns(16))
	}
	db := m.zones[0].sql
	db.Do("CREATE TABLE log (id int AUTO_INCREMENT PRIMARY KEY, what varchar(40)) ENGINE = InnoDB")
	for _, event := range []string{"INSERT", "UPDATE"} {
		db.Do("CREATE TRIGGER hold_" + event + " AFTER " + event + " ON databucket_holds FOR EACH ROW INSERT INTO log (what) VALUES (CONCAT('token ', NEW.token))")
		db.Do("CREATE TRIGGER write_" + event + " AFTER " + event + " ON data_buckets FOR EACH ROW INSERT INTO log (what) VALUES (NEW.value)")
	}
	return m
}

// round makes some calls. If alone, only the last holder makes them, and never unloads.
func (m *holdModel) round(alone bool) {
	for range 25 {
		i := m.random.IntN(len(m.zones))
		if alone {
			i = m.holder
		}
		m.step(i, alone)
		if n := m.random.IntN(3 * (len(m.traps) + 1) / 2); n < len(m.traps) {
			m.traps[n].Release()
			m.traps = append(m.traps[:n], m.traps[n+1:]...)
		}
		must(m.t, m.zones[i].CheckInvariants())
	}
	for _, cancel := range m.cancels {
		cancel()
	}
	releaseAll(m.traps)
	m.calls.Wait()

	m.holder = m.random.IntN(len(m.zones))
	holder := m.zones[m.holder]
	holder.acquire(alice)
	must(m.t, holder.LoadBots(m.t.Context(), 42, 7))
	releaseAll(m.lateHolds)
	m.cancels, m.traps, m.lateHolds = nil, nil, nil
	for _, z := range m.zones {
		z.awaitIdle()
	}
	for i, z := range m.zones {
		z.refresh()
		z.wantHeld(alice, i == m.holder)
		z.wantHeld(modelPet, i == m.holder)
	}
}

func releaseAll(traps []*wiretap.Trap) {
	for _, trap := range traps {
		trap.Release()
	}
}

func (m *holdModel) step(i int, alone bool) {
	z := m.zones[i]
	switch choice := m.random.IntN(10); {
	case choice < 3:
		statement := []string{"FROM databucket_holds", takeHold, takeHold, "FROM data_buckets"}[m.random.IntN(4)]
		m.start(z, statement, func(ctx context.Context) { _ = z.Acquire(ctx, alice) })
	case choice == 3:
		m.start(z, "FROM data_buckets", func(ctx context.Context) { _ = z.Load(ctx, alice) })
	case choice == 4:
		m.start(z, "FROM data_buckets", func(ctx context.Context) { _ = z.LoadBots(ctx, 42, 7) })
	case choice == 5 && !alone:
		z.Unload(alice)
	default:
		m.write(i, alone)
	}
}

func (m *holdModel) write(i int, alone bool) {
	z, w := m.zones[i], &modelWrite{zone: i, alone: alone}
	value := fmt.Sprintf("write %d;", len(m.writes))
	m.writes = append(m.writes, w)
	begun := func() { w.newest.CompareAndSwap(0, z.NewestToken()) }
	scope, key := []databucket.Scope{alice, modelPet}[m.random.IntN(2)], fmt.Sprint("k", m.random.IntN(len(m.writes)))
	inTx := func(fn func(*databucket.Tx) error) func(context.Context) error {
		return func(ctx context.Context) error {
			return z.Transact(ctx, func(tx *databucket.Tx) error { begun(); return fn(tx) })
		}
	}
	note := func(tx *databucket.Tx) error { return errOf(tx.Exec("INSERT INTO log (what) VALUES (?)", value)) }
	way := m.random.IntN(6)
	call := []func(context.Context) error{
		func(ctx context.Context) error { return z.Set(ctx, scope, key, value) },
		func(ctx context.Context) error { return z.Set(ctx, scope, key, value, databucket.KeepExpiry()) },
		func(ctx context.Context) error { return z.SetMany(ctx, scope, map[string]string{key: value}) },
		inTx(func(tx *databucket.Tx) error { return tx.Set(scope, key, value) }),
		inTx(func(tx *databucket.Tx) error { return errors.Join(errOf2(tx.Get(scope, key)), note(tx)) }),
		inTx(func(tx *databucket.Tx) error { return errors.Join(tx.RequireHold(scope), note(tx)) }),
	}[way]
	statement := value
	if way > 1 && m.random.IntN(2) == 0 {
		statement = "COMMIT"
	}
	if m.start(z, statement, func(ctx context.Context) { w.err = call(ctx); begun() }) && statement == value {
		begun()
	}
}

// start makes a call, and may hold one of its statements and cancel it. It reports
// whether it has. It does not wait long for a call that is stuck behind another.
func (m *holdModel) start(z zone, statement string, call func(context.Context)) (caught bool) {
	ctx, cancel := context.WithCancel(m.t.Context())
	m.cancels = append(m.cancels, cancel)
	delay, cancelled := m.random.IntN(4), m.random.IntN(2) == 0
	var trap *wiretap.Trap
	var sprung <-chan struct{}
	if delay < 2 {
		trap = []func(string) *wiretap.Trap{z.tap.HoldRequest, z.tap.HoldReply}[delay](statement)
		sprung = trap.Caught()
	}
	done := make(chan struct{})
	m.calls.Go(func() {
		defer close(done)
		call(ctx)
	})
	select {
	case <-sprung:
		caught = true
	case <-done:
	case <-time.After(20 * time.Millisecond):
	}
	switch {
	case caught && statement == takeHold && delay == 0 && cancelled:
		m.lateHolds = append(m.lateHolds, trap)
	case trap != nil:
		m.traps = append(m.traps, trap)
	}
	if caught && cancelled {
		cancel()
	}
	return caught
}

func (m *holdModel) checkLog() {
	var token uint64
	committed := map[int]bool{}
	for line := range strings.Lines(m.zones[0].sql.Text("SELECT what FROM log WHERE what IS NOT NULL ORDER BY id")) {
		what, text, _ := strings.Cut(strings.TrimRight(line, ";\n"), " ")
		n, err := strconv.ParseUint(text, 10, 64)
		must(m.t, err)
		if what == "token" {
			token = n
			continue
		}
		w := m.writes[n]
		committed[int(n)] = true
		if !m.zones[w.zone].OwnsToken(token) || token > w.newest.Load() {
			m.t.Errorf("write %d of store %d committed under another hold", n, w.zone)
		}
	}
	refused := 0
	for n, w := range m.writes {
		if !errors.Is(w.err, databucket.ErrUnknownOutcome) && committed[n] != (w.err == nil) {
			m.t.Errorf("write %d returned %v, and committed is %v", n, w.err, committed[n])
		}
		if errors.Is(w.err, databucket.ErrNotOwner) {
			refused++
			if w.alone {
				m.t.Errorf("store %d shut itself out of write %d: %v", w.zone, n, w.err)
			}
		}
	}
	testkit.Equal(m.t, "some writes committed and some were refused", len(committed) > 0 && refused > 0, true)
}
