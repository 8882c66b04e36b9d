package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// unhurried makes sessions send nothing until a call waits for it.
var unhurried = databucket.WithSessionQueue(databucket.QueueConfig{Delay: time.Hour})

func (z zone) enter(scope databucket.Scope) *databucket.Session {
	z.t.Helper()
	s, err := z.Enter(z.t.Context(), scope)
	must(z.t, err)
	return s
}

func wantIn(t *testing.T, s *databucket.Session, key, want string) {
	t.Helper()
	value, ok, err := s.Get(key)
	must(t, err)
	testkit.Equal(t, "Session.Get "+key, orNone(value, ok), want)
}

// wantEnded checks that a session refuses everything.
func wantEnded(t *testing.T, s *databucket.Session, why string) {
	t.Helper()
	testkit.Receive(t, "Done", s.Done())
	ctx, write := t.Context(), func(tx *databucket.Tx) error { return tx.Set(global, "late", "1") }
	for _, err := range []error{
		s.Err(), errOf2(s.Get("k")), errOf(s.List("")), s.Set("late", "1"), s.Set("late", "1", databucket.Unheld()),
		s.Incr("late", 1), s.Delete("k"), s.Transact(ctx, write), errOf(s.Once(ctx, "late", write)),
	} {
		is(t, err, databucket.ErrNotOwner, why)
	}
}

func TestASessionNeverWaitsAndShowsItsWrites(t *testing.T) {
	t.Parallel()
	z := newZone(t, unhurried)
	must(t, z.SetMany(t.Context(), alice, map[string]string{"quest_a": "1", "quest_c": "3", "kills": "5"}))
	s := z.enter(alice)
	testkit.Equal(t, "Scope", s.Scope(), alice)
	z.costs(0, func() {
		must(t, errors.Join(s.Err(), s.Incr("kills", 2), s.Set("quest_B", "2"), s.Delete("quest_c"), s.Set("quest_d.step", "4")))
		wantIn(t, s, "kills", "7")
		wantIn(t, s, "quest_c", none)
		log, err := s.List("quest_")
		must(t, err)
		var lines []string
		for _, b := range log {
			lines = append(lines, b.Key+"="+b.Value)
		}
		testkit.Equal(t, "quest log", strings.Join(lines, " "), `quest_a=1 quest_B=2 quest_d={"step":"4"}`)
	})
	must(t, s.Leave(t.Context()))
	testkit.Equal(t, "table", z.table(), "kills|7\nquest_a|1\nquest_B|2\n"+`quest_d|{"step":"4"}`)
	testkit.Equal(t, "loaded owners", z.Stats().LoadedOwners, 0)
	wantEnded(t, s, "has left")
	must(t, s.Leave(t.Context()))
	is(t, errOf(z.Enter(t.Context(), global)), databucket.ErrInvalidScope)
}

func TestAReconnectKeepsItsHoldAndTheLastVisitsWrites(t *testing.T) {
	t.Parallel()
	z := newZone(t, unhurried, databucket.WithMaxConns(1))
	old := z.enter(alice)
	must(t, old.Incr("kills", 1))
	next := z.enter(alice)
	testkit.Equal(t, "table", z.table(), "kills|1")
	wantEnded(t, old, "entered again")
	must(t, old.Leave(t.Context()))
	z.wantHeld(alice, true)
	must(t, next.Incr("kills", 1))
	wantIn(t, next, "kills", "2")
	must(t, next.Leave(t.Context()))
	testkit.Equal(t, "table", z.table(), "kills|2")
}

func TestLeaveSavesAfterALinkDeath(t *testing.T) {
	t.Parallel()
	z, pet := newZone(t, unhurried), databucket.Bot(7)
	s := z.enter(alice)
	must(t, z.LoadBots(t.Context(), alice.ID(), 7))
	z.newQueue().set(pet, "stance", "calm")
	must(t, s.Set("last", "word"))
	must(t, s.Leave(endedContext(t)))
	testkit.Equal(t, "table", z.table(), "last|word\nstance|calm")
	z.wantHeld(pet, false)
}

func TestLeaveReportsOnlyItsOwnVisitsDrops(t *testing.T) {
	t.Parallel()
	z := newZone(t, unhurried)
	z.set(alice, "text", "abc")
	first := z.enter(alice)
	must(t, first.Incr("text", 1))
	second := z.enter(alice)
	must(t, second.Set("k", "v"))
	must(t, second.Leave(t.Context()))
	is(t, first.Leave(t.Context()), databucket.ErrNotInteger, "1 write dropped")
}

func TestAFirstVisitCannotSaveAfterThePlayerHasComeBack(t *testing.T) {
	t.Parallel()
	a := newZone(t, unhurried)
	b := openZone(t, a.sql.DSN, unhurried)
	first := a.enter(alice)
	must(t, first.Set("sword", "1"))
	must(t, b.enter(alice).Leave(t.Context()))
	back := a.enter(alice)
	wantEnded(t, first, "")
	is(t, first.Leave(t.Context()), databucket.ErrNotOwner, "1 write dropped")
	wantIn(t, back, "sword", none)
	must(t, errors.Join(back.Set("k", "v"), back.Leave(t.Context())))
	testkit.Equal(t, "table", a.table(), "k|v")
}

func TestWhatEndsASession(t *testing.T) {
	t.Parallel()
	z := newZone(t, unhurried)
	s := z.enter(alice)
	z.fork().enter(alice)
	must(t, s.Err())
	z.refresh()
	wantEnded(t, s, "another zone")

	s = z.enter(alice)
	z.Unload(alice)
	wantEnded(t, s, "")

	s = z.enter(databucket.Zone(1, 5))
	must(t, errOf(z.DeleteInstance(t.Context(), 5)))
	wantEnded(t, s, "")

	s = z.enter(alice)
	z.load(alice)
	z.acquire(alice)
	z.tap.SetDown(true)
	testkit.Fails(t, z.Acquire(t.Context(), alice))
	z.tap.SetDown(false)
	must(t, errors.Join(s.Set("k", "v"), z.Close()))
	is(t, s.Err(), databucket.ErrClosed)
	is(t, s.Set("k", "late"), databucket.ErrNotOwner)
	must(t, s.Leave(t.Context()))
	testkit.Equal(t, "table", z.table(), "k|v")
}

func giveGold(from, to databucket.Scope, amount int64) func(*databucket.Tx) error {
	return func(tx *databucket.Tx) error {
		return errors.Join(errOf(tx.Incr(from, "gold", -amount)), errOf(tx.Incr(to, "gold", amount)))
	}
}

func TestATradeNeedsBothSessions(t *testing.T) {
	t.Parallel()
	z, ctx := newZone(t, unhurried, databucket.WithMaxConns(1)), t.Context()
	for _, other := range []zone{z, z.fork(), openZone(t, z.sql.DSN, unhurried)} {
		seller, buyer := z.enter(alice), other.enter(bob)
		must(t, errors.Join(seller.Set("gold", "1"), buyer.Set("gold", "10")))
		must(t, seller.Transact(ctx, giveGold(bob, alice, 4), buyer))
		wantIn(t, seller, "gold", "5")
		wantIn(t, buyer, "gold", "6")

		is(t, seller.Transact(ctx, func(tx *databucket.Tx) error {
			err := giveGold(bob, alice, 4)(tx)
			return errors.Join(err, buyer.Leave(ctx))
		}, buyer), databucket.ErrNotOwner, "client:43")
		testkit.Equal(t, "table", z.table(), "gold|5\ngold|6")
		testkit.Fails(t, seller.Transact(ctx, giveGold(bob, alice, 4), nil), "nil")
	}
}

// The store keeps its token across a reconnect, so the database alone could not tell the visits apart.
func TestATransactionEndsWithItsSession(t *testing.T) {
	t.Parallel()
	z := newZone(t, unhurried)
	old := z.enter(alice)
	finish := held(t, z.tap.HoldRequest("INSERT INTO data_buckets"), func() error { return errOf(old.Once(t.Context(), "reward", pay)) })
	next := z.enter(alice)
	is(t, finish(), databucket.ErrNotOwner)
	wantIn(t, next, "gold", none)
	testkit.Equal(t, "table", z.table(), "")

	// One whose COMMIT has been sent is in what the next visit loads.
	finish = held(t, z.tap.HoldRequest("COMMIT"), func() error { return errOf(next.Once(t.Context(), "reward", pay)) })
	var last *databucket.Session
	entered := z.startBlocked(takeHold, func() (err error) {
		last, err = z.Enter(t.Context(), alice)
		return err
	})
	must(t, errors.Join(finish(), testkit.Receive(t, "Enter", entered)))
	wantIn(t, last, "gold", "10")
}

// TestSessionModel moves two players among three stores, with reconnects, cancelled contexts,
// lost replies and trades. Each write is an increment of a key that names its visit. It checks that
//
//   - nothing of a visit commits after its successor has entered;
//   - each accepted write is stored once, or reported as dropped;
//   - trades neither make nor lose gold.
func TestSessionModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := newSessionModel(t, seed)
			for range 300 {
				m.step()
			}
			m.check()
		})
	}
}

type sessionModel struct {
	t      *testing.T
	random *rand.Rand
	zones  [3]zone
	visits []*modelVisit
	calls  sync.WaitGroup

	mu      sync.Mutex
	dropped map[string]int // by key
}

type modelVisit struct {
	*databucket.Session
	key                 string
	accepted, uncertain int    // guarded by the model's mu
	final               string // as stored when its successor had entered
}

func newSessionModel(t *testing.T, seed uint64) *sessionModel {
	m, dsn := &sessionModel{t: t, random: rand.New(rand.NewPCG(seed, 1)), dropped: map[string]int{}}, newZone(t).sql.DSN
	for i := range m.zones {
		m.zones[i] = openZone(t, dsn, databucket.WithSessionQueue(databucket.QueueConfig{
			Delay: []time.Duration{time.Hour, time.Millisecond, time.Microsecond}[i],
			Dropped: func(_ databucket.Scope, key string, err error) {
				if !errors.Is(err, databucket.ErrNotOwner) {
					t.Errorf("%s was dropped: %v", key, err)
				}
				m.mu.Lock()
				defer m.mu.Unlock()
				m.dropped[key]++
			},
		}))
	}
	m.enter(m.zones[0], alice)
	m.enter(m.zones[0], bob)
	return m
}

func (m *sessionModel) stored(v *modelVisit) string {
	return m.zones[0].sql.Text("SELECT COALESCE(SUM(value), 0) FROM data_buckets WHERE `key` = ?", v.key)
}

func (m *sessionModel) enter(z zone, scope databucket.Scope) {
	var s *databucket.Session
	testkit.Await(m.t, "an Enter whose replies arrive", func() bool {
		s, _ = z.Enter(m.t.Context(), scope)
		return s != nil
	})
	for _, v := range m.visits {
		if v.Scope() == scope && v.final == "" {
			v.final = m.stored(v)
		}
	}
	m.visits = append(m.visits, &modelVisit{Session: s, key: fmt.Sprint("visit", len(m.visits))})
}

func (m *sessionModel) note(v *modelVisit, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		v.accepted++
	} else if errors.Is(err, databucket.ErrUnknownOutcome) {
		v.uncertain++
	}
}

func (m *sessionModel) step() {
	recent := func() *modelVisit { return m.visits[max(0, len(m.visits)-1-m.random.IntN(4))] }
	z, v, partner := m.zones[m.random.IntN(len(m.zones))], recent(), recent()
	ctx, cancel := context.WithCancel(m.t.Context())
	m.t.Cleanup(cancel)
	if m.random.IntN(4) == 0 {
		defer cancel()
	}
	count := func(tx *databucket.Tx) error { return errOf(tx.Incr(v.Scope(), v.key, 1)) }
	switch choice := m.random.IntN(20); {
	case choice < 3:
		m.enter(z, []databucket.Scope{alice, bob}[m.random.IntN(2)])
	case choice == 3:
		m.calls.Go(func() { _ = v.Leave(ctx) }) // Dropped hears of what it reports
	case choice == 4:
		m.calls.Go(func() { _ = v.Flush(ctx) })
	case choice == 5:
		z.tap.LoseReply([]string{"COMMIT", "COMMIT", "data_buckets", "databucket_holds"}[m.random.IntN(4)], 0)
	case choice < 9:
		m.calls.Go(func() {
			m.note(v, v.Transact(ctx, func(tx *databucket.Tx) error {
				return errors.Join(giveGold(v.Scope(), partner.Scope(), 3)(tx), count(tx))
			}, partner.Session))
		})
	case choice == 9:
		receipt := fmt.Sprint("receipt", m.random.Uint64())
		m.calls.Go(func() { m.note(v, errOf(v.Once(ctx, receipt, count))) })
	default:
		m.note(v, v.Incr(v.key, 1))
	}
	must(m.t, z.CheckInvariants())
}

func (m *sessionModel) check() {
	m.calls.Wait()
	for _, v := range m.visits {
		_ = v.Leave(m.t.Context())
	}
	for _, z := range m.zones {
		z.awaitIdle()
		_ = z.Close() // Dropped has heard of what it reports
	}
	var kept, lost int
	for _, v := range m.visits {
		text := m.stored(v)
		if v.final != "" && text != v.final {
			m.t.Errorf("%s went from %s to %s after its successor had entered", v.key, v.final, text)
		}
		stored, err := strconv.Atoi(text)
		must(m.t, err)
		if extra := stored + m.dropped[v.key] - v.accepted; extra < 0 || extra > v.uncertain {
			m.t.Errorf("%s: %d accepted and %d in doubt, but %d stored and %d dropped", v.key, v.accepted, v.uncertain, stored, m.dropped[v.key])
		}
		kept, lost = kept+stored, lost+m.dropped[v.key]
	}
	testkit.Equal(m.t, "gold", m.zones[0].sql.Text("SELECT COALESCE(SUM(value), 0) FROM data_buckets WHERE `key` = 'gold'"), "0")
	testkit.Equal(m.t, "some writes were stored, and some dropped", kept > 0 && lost > 0, true)
}

func TestBotsThatSpawnAfterTheirClientHasLeftAreNotLoaded(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	must(t, z.enter(alice).Leave(t.Context()))
	is(t, z.LoadBots(t.Context(), alice.ID(), 7), databucket.ErrNotOwner, "client:42")
	testkit.Equal(t, "loaded owners", z.Stats().LoadedOwners, 0)
}

func TestABotsSessionEndsWithItsClients(t *testing.T) {
	t.Parallel()
	z := newZone(t, unhurried)
	z.enter(alice)
	must(t, z.LoadBots(t.Context(), alice.ID(), 7))
	pet := z.enter(databucket.Bot(7))
	must(t, pet.Set("sword", "1"))
	z.fork().enter(alice)
	z.enter(alice)
	must(t, z.LoadBots(t.Context(), alice.ID(), 7))
	wantEnded(t, pet, "")
	is(t, pet.Leave(t.Context()), databucket.ErrNotOwner, "1 write dropped")
	testkit.Equal(t, "table", z.table(), "")
}
