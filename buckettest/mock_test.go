package buckettest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

var (
	seller, buyer = databucket.Client(1), databucket.Client(2)
	errFull       = errors.New("the disk is full")
)

// A step is an expectation, the call that meets it, and what that returns.
type step struct {
	expect func() buckettest.Expectation
	call   func() (any, error)
	want   any
	writes bool
}

func steps(ctx context.Context, m *buckettest.Mock, scope databucket.Scope, key string) []step {
	type expectation = buckettest.Expectation
	s := m.Store
	get := func() (any, error) {
		value, ok, err := s.Get(ctx, scope, key, databucket.Fresh())
		return fmt.Sprint(value, " ", ok), err
	}
	remove := func() (any, error) { return s.Delete(ctx, scope, key) }
	claim := func() (any, error) { return s.SetIfAbsent(ctx, scope, key, "me") }
	return []step{
		{func() expectation { return m.ExpectGet(scope, key, "v") }, get, "v true", false},
		{func() expectation { return m.ExpectMiss(scope, key) }, get, " false", false},
		{func() expectation { return m.ExpectSet(scope, key, "w") }, func() (any, error) { return nil, s.Set(ctx, scope, key, "w") }, nil, true},
		{func() expectation { return m.ExpectIncr(scope, key, -2, 0) }, func() (any, error) { return s.Incr(ctx, scope, key, -2) }, int64(0), true},
		{func() expectation { return m.ExpectDelete(scope, key, true) }, remove, true, true},
		{func() expectation { return m.ExpectDelete(scope, key, false) }, remove, false, false},
		{func() expectation { return m.ExpectClaim(scope, key, "me", true) }, claim, true, true},
		{func() expectation { return m.ExpectClaim(scope, key, "me", false) }, claim, false, false},
	}
}

// Each call follows each other, since its statements depend on what is cached.
func TestMockMeetsEveryCallInEveryState(t *testing.T) {
	for _, arrival := range []string{"global", "not loaded", "loaded", "acquired"} {
		for _, key := range []string{"Key", "row.Path"} {
			t.Run(arrival+" "+key, func(t *testing.T) {
				m, scope := buckettest.NewMock(t), databucket.Zone(3, 4)
				if arrival == "global" {
					scope = databucket.Global()
				}
				arrive := map[string]func(context.Context, ...databucket.Scope) error{"loaded": m.Store.Load, "acquired": m.Store.Acquire}[arrival]
				all := steps(t.Context(), m, scope, key)
				for _, first := range all {
					for _, second := range all {
						if arrive != nil {
							m.ExpectLoad(scope, map[string]string{"key": "old", "row": `{"Other":"1"}`})
							testkit.Must(t, arrive(t.Context(), scope))
						}
						for _, s := range []step{first, second} {
							s.expect()
							got, err := s.call()
							testkit.Must(t, err)
							testkit.Equal(t, "result", got, s.want)
						}
						second.expect().Fails(errFull)
						_, err := second.call()
						testkit.Is(t, err, errFull)
						testkit.Equal(t, "unknown", errors.Is(err, databucket.ErrUnknownOutcome), false)
						if second.writes {
							second.expect().UnknownOutcome()
							_, err = second.call()
							testkit.Is(t, err, databucket.ErrUnknownOutcome)
						}
					}
				}
			})
		}
	}
}

func trade(ctx context.Context, s *databucket.Store) error {
	return s.Transact(ctx, func(tx *databucket.Tx) error {
		if had, err := tx.Delete(seller, "sword"); err != nil || !had {
			return errors.Join(err, errors.New("no sword"))
		}
		_, paid := tx.Incr(seller, "bank.gold", 5)
		_, logged := tx.Exec("INSERT INTO trades VALUES (?)", buyer.ID())
		return errors.Join(paid, logged, tx.Set(buyer, "sword", "1"))
	})
}

func expectTrade(m *buckettest.Mock) buckettest.Transaction {
	m.SQL.ExpectExec("INSERT INTO trades").WithArgs(2).WillReturnResult(sqlmock.NewResult(1, 1))
	return m.ExpectTransaction().Finds(seller, "sword", "1").Finds(seller, "bank.gold", "10").
		Deletes(seller, "sword").Sets(seller, "bank.gold", "15").Sets(buyer, "sword", "1")
}

func TestMockTransactions(t *testing.T) {
	m := buckettest.NewMock(t)
	expectTrade(m)
	testkit.Must(t, trade(t.Context(), m.Store))
	expectTrade(m).UnknownOutcome()
	testkit.Is(t, trade(t.Context(), m.Store), databucket.ErrUnknownOutcome)
	m.ExpectTransaction().Fails(errFull)
	testkit.Is(t, trade(t.Context(), m.Store), errFull)
	m.ExpectTransaction()
	testkit.Fails(t, trade(t.Context(), m.Store), "no sword")

	m.ExpectTransaction().Sets(buyer, "a", "1").Sets(buyer, "sword", "2")
	testkit.Must(t, m.Store.SetMany(t.Context(), buyer, map[string]string{"a": "1", "sword": "2"}))
	m.ExpectTransaction().SetsAny(buyer, "receipt")
	ran, err := m.Store.Once(t.Context(), buyer, "receipt", func(*databucket.Tx) error { return nil })
	testkit.Equal(t, "ran", ran && err == nil, true)

	m.ExpectLoad(buyer, nil)
	m.ExpectLoad(seller, map[string]string{"k": "v"})
	testkit.Must(t, m.Store.Load(t.Context(), seller, buyer))
	value, _, _ := m.Store.Get(t.Context(), seller, "k", databucket.CachedOnly())
	testkit.Equal(t, "loaded", value, "v")
}

// A recorder is a test whose failures are kept.
type recorder struct {
	testing.TB
	failures []string
	end      func()
}

func (r *recorder) Cleanup(f func()) { r.end = f }
func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func TestMockFailsTheTestByName(t *testing.T) {
	ctx := t.Context()
	for want, use := range map[string]func(m *buckettest.Mock){
		`expected a Set of client:1 "k", which never`:           func(m *buckettest.Mock) { m.ExpectSet(seller, "k", "v") },
		`unexpected Get of client:1 "k"; expected nothing more`: func(m *buckettest.Mock) { _, _, _ = m.Store.Get(ctx, seller, "k") },
		`unexpected Load of client:2`:                           func(m *buckettest.Mock) { _ = m.Store.Load(ctx, buyer) },
		`unexpected transaction`:                                func(m *buckettest.Mock) { _ = trade(ctx, m.Store) },
		`has no expectation for`:                                func(m *buckettest.Mock) { _, _ = m.Store.Top(ctx, databucket.KindClient, "k", 1) },
		`unexpected Delete of client:1 "k"; expected a Get`: func(m *buckettest.Mock) {
			m.ExpectGet(seller, "k", "v")
			_, _ = m.Store.Delete(ctx, seller, "k")
		},
		`unexpected Set of client:1 "k"; expected a SetIfAbsent`: func(m *buckettest.Mock) {
			m.ExpectClaim(seller, "k", "me", true)
			_ = m.Store.Set(ctx, seller, "k", "me")
		},
		`unexpected Get of client:1 "k"; expected a SetIfAbsent`: func(m *buckettest.Mock) {
			m.ExpectClaim(seller, "k", "me", false)
			_, _, _ = m.Store.Get(ctx, seller, "k")
		},
		`unexpected Get of client:1 "k"; expected a Incr`: func(m *buckettest.Mock) {
			m.ExpectIncr(seller, "k", 1, 2)
			_, _, _ = m.Store.Get(ctx, seller, "k")
			_ = m.Store.Set(ctx, seller, "k", "2")
		},
		`unexpected Take of client:1 "k"; expected nothing more`: func(m *buckettest.Mock) {
			m.ExpectGet(seller, "k", "v")
			_, _, _ = m.Store.Take(ctx, seller, "k")
		},
		`unexpected Set of client:1 "k.b"; expected a Set of client:1 "k.a"`: func(m *buckettest.Mock) {
			m.ExpectSet(seller, "k.a", "1")
			_ = m.Store.Set(ctx, seller, "k.b", "1")
		},
		`unexpected Incr of client:1 "k"; expected a Set`: func(m *buckettest.Mock) {
			m.ExpectSet(seller, "k", "5")
			_, _ = m.Store.Incr(ctx, seller, "k", 5)
		},
		`unexpected SetIfAbsent of client:1 "k"; expected a Set`: func(m *buckettest.Mock) {
			m.ExpectSet(seller, "k", "me")
			_, _ = m.Store.SetIfAbsent(ctx, seller, "k", "me")
		},
		`leaves client:1 "k" "w", not "v"`: func(m *buckettest.Mock) {
			m.ExpectSet(seller, "k", "v")
			_ = m.Store.Set(ctx, seller, "k", "w")
		},
		`commit that leaves client:2 "extra" "1"`: func(m *buckettest.Mock) {
			m.ExpectTransaction().Sets(buyer, "k", "1")
			_ = m.Store.SetMany(ctx, buyer, map[string]string{"k": "1", "extra": "1"})
		},
		`rollback that leaves client:2 "sword" absent, not "1"`: func(m *buckettest.Mock) {
			m.ExpectTransaction().Sets(buyer, "sword", "1")
			_ = trade(ctx, m.Store)
		},
	} {
		r := &recorder{TB: t}
		use(buckettest.NewMock(r))
		r.end()
		testkit.Contains(t, strings.Join(r.failures, "\n"), want)
	}
}

func TestMockPassesCorrectCode(t *testing.T) {
	m, ctx := buckettest.NewMock(t), t.Context()
	m.ExpectLoad(seller, map[string]string{"k": "v"})
	testkit.Must(t, m.Store.Load(ctx, seller))
	for _, key := range []string{"k", "k", "new", "a.b"} {
		m.ExpectSet(seller, key, "v")
		testkit.Must(t, m.Store.Set(ctx, seller, key, "v", databucket.KeepExpiry()))
	}
	m.ExpectSet(seller, "k", "w")
	swapped, err := m.Store.CompareAndSwap(ctx, seller, "k", "v", "w")
	testkit.Equal(t, "swapped", swapped && err == nil, true)
	m.ExpectDelete(seller, "k", true)
	value, _, _ := m.Store.Take(ctx, seller, "k")
	testkit.Equal(t, "taken", value, "w")
	m.ExpectSet(seller, "é", "1")
	testkit.Must(t, m.Store.Set(ctx, seller, "é", "1"))

	m.ExpectTransaction()
	m.SQL.ExpectExec("INSERT INTO data_buckets_audit").WillReturnResult(sqlmock.NewResult(1, 1))
	testkit.Must(t, m.Store.Transact(ctx, func(tx *databucket.Tx) error {
		_, err := tx.Exec("INSERT INTO data_buckets_audit VALUES (?)", 1)
		return err
	}))

	// After a lost reply, Once learns its outcome with no further expectation.
	m.ExpectTransaction().SetsAny(seller, "receipt").UnknownOutcome()
	ran, err := m.Store.Once(ctx, seller, "receipt", func(*databucket.Tx) error { return nil })
	testkit.Equal(t, "ran", ran && err == nil, true)
}

func TestMockLosesAHoldAsAServerDoes(t *testing.T) {
	ctx := t.Context()
	for name, lose := range map[string]func(*buckettest.Mock) error{
		"a write": func(m *buckettest.Mock) error {
			m.ExpectSet(seller, "k", "w").Fails(databucket.ErrNotOwner)
			return m.Store.Set(ctx, seller, "k", "w")
		},
		"a transaction": func(m *buckettest.Mock) error {
			m.ExpectTransaction().Fails(databucket.ErrNotOwner)
			return trade(ctx, m.Store)
		},
	} {
		m := buckettest.NewMock(t)
		m.ExpectLoad(seller, map[string]string{"k": "v"})
		m.ExpectLoad(buyer, nil)
		testkit.Must(t, m.Store.Acquire(ctx, seller, buyer))
		testkit.Is(t, lose(m), databucket.ErrNotOwner)
		testkit.Equal(t, name, fmt.Sprint(m.Store.Held(seller), m.Store.Held(buyer), m.Store.Stats().LostHolds), "false true 1")
		testkit.Is(t, m.Store.Set(ctx, seller, "k", "again"), databucket.ErrNotOwner)
		_, _, err := m.Store.Get(ctx, seller, "k", databucket.CachedOnly())
		testkit.Is(t, err, databucket.ErrNotCached)
	}
}

// A read that is part of a write may have an expectation too, which says what the write finds.
func TestMockLetsAWriteMeetTheExpectationOfItsRead(t *testing.T) {
	m, ctx, global := buckettest.NewMock(t), t.Context(), databucket.Global()
	m.ExpectGet(global, "mail", "a sword")
	m.ExpectDelete(global, "mail", true)
	m.ExpectMiss(global, "mail")
	for _, want := range []string{"a sword true <nil>", " false <nil>"} {
		value, ok, err := m.Store.Take(ctx, global, "mail")
		testkit.Equal(t, "Take", fmt.Sprintf("%s %v %v", value, ok, err), want)
	}

	m.ExpectGet(global, "pop", `{"air":"1"}`)
	m.ExpectSet(global, "pop.fire", "1")
	testkit.Must(t, m.Store.Set(ctx, global, "pop.fire", "1"))
	m.ExpectGet(global, "text", "plain")
	testkit.Is(t, m.Store.Set(ctx, global, "text.a", "1"), databucket.ErrPathConflict)

	m.ExpectGet(global, "first", "them")
	won, err := m.Store.SetIfAbsent(ctx, global, "first", "me")
	testkit.Equal(t, "lost claim", fmt.Sprint(won, err), "false <nil>")
	m.ExpectGet(global, "first", "").Fails(errFull)
	_, err = m.Store.SetIfAbsent(ctx, global, "first", "me")
	testkit.Is(t, err, errFull)

	m.ExpectLoad(seller, map[string]string{"state": "open"})
	testkit.Must(t, m.Store.Load(ctx, seller))
	m.ExpectGet(seller, "state", "open")
	swapped, err := m.Store.CompareAndSwap(ctx, seller, "state", "shut", "gone")
	testkit.Equal(t, "lost swap", fmt.Sprint(swapped, err), "false <nil>")
}

func TestMockRefusesTheCommitsThatAServerRefuses(t *testing.T) {
	m := buckettest.NewMock(t)
	m.ExpectLoad(seller, nil)
	testkit.Must(t, m.Store.Acquire(t.Context(), seller))
	m.TakeAway(seller)
	m.ExpectTransaction()
	testkit.Is(t, m.Store.Transact(t.Context(), func(tx *databucket.Tx) error {
		_, _, _ = tx.Get(seller, "flag")
		return tx.Set(databucket.Global(), "sword", "1")
	}), databucket.ErrNotOwner)

	ctx, cancel := context.WithCancel(t.Context())
	m.ExpectTransaction()
	testkit.Is(t, m.Store.Transact(ctx, func(tx *databucket.Tx) error {
		defer cancel()
		return tx.Set(databucket.Global(), "sword", "1")
	}), context.Canceled)
}

func TestAWatchOnTheMockSeesOnlyTheTestsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := buckettest.NewMock(t)
		m.ExpectGet(databucket.Global(), "event", "on")
		w, err := m.Store.Watch(t.Context(), databucket.Global(), "event")
		testkit.Must(t, err)
		time.Sleep(2 * time.Second) // by the bubble's clock
		testkit.Must(t, w.Err())
		value, _ := w.Value()
		testkit.Equal(t, "Value", value, "on")
		m.Change(databucket.Global(), "event", "off")
		value, _ = w.Value()
		testkit.Equal(t, "Value", value, "off")
		m.Remove(databucket.Global(), "event")
		_, ok := w.Value()
		testkit.Equal(t, "present", ok, false)
	})
}

func TestQueuesAndSessionsRunOnTheMock(t *testing.T) {
	m, ctx := buckettest.NewMock(t), t.Context()
	stored := func(scope databucket.Scope, key string) string {
		value, _ := m.Stored(scope, key)
		return value
	}
	q := m.Store.NewQueue(databucket.QueueConfig{})
	testkit.Must(t, errors.Join(q.Incr(databucket.Global(), "kills", 2), q.Flush(ctx)))
	testkit.Equal(t, "kills", stored(databucket.Global(), "kills"), "2")

	m.ExpectLoad(seller, map[string]string{"gold": "10"})
	s, err := m.Store.Enter(ctx, seller)
	testkit.Must(t, err)
	testkit.Must(t, errors.Join(s.Incr("gold", 5), s.Set("quest.step", "2")))
	value, _, _ := s.Get("gold")
	testkit.Equal(t, "Get", value, "15")
	m.ExpectTransaction().SetsAny(seller, "reward").Sets(seller, "gold", "115")
	_, err = s.Once(ctx, "reward", func(tx *databucket.Tx) error {
		_, err := tx.Incr(seller, "gold", 100)
		return err
	})
	testkit.Must(t, errors.Join(err, s.Incr("gold", 1), s.Leave(ctx)))
	testkit.Equal(t, "stored", stored(seller, "gold")+" "+stored(seller, "quest.step"), "116 2")

	m.ExpectLoad(buyer, nil)
	s, err = m.Store.Enter(ctx, buyer)
	testkit.Must(t, err)
	m.TakeAway(buyer)
	testkit.Is(t, s.Set("k", "v"), databucket.ErrNotOwner)
}
