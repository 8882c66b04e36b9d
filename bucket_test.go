package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

// These tests use sqlmock, to count queries and to force errors. The SQL itself
// is proven in the other files, on real servers.

var errBroken = errors.New("broken")

func mocked(t *testing.T, opts ...databucket.Option) (*databucket.Store, sqlmock.Sqlmock) {
	t.Helper()
	db, mock, err := sqlmock.New()
	must(t, err)
	s, err := databucket.New(db, append([]databucket.Option{databucket.WithRefreshInterval(0), databucket.WithLogger(nil)}, opts...)...)
	must(t, err)
	t.Cleanup(func() {
		must(t, s.Close())
		mock.ExpectClose()
		must(t, db.Close())
		must(t, mock.ExpectationsWereMet())
	})
	return s, mock
}

func oneRow(value string) *sqlmock.Rows {
	return sqlmock.NewRows([]string{"value", "expires"}).AddRow(value, 0)
}

func alicesRows(value string) *sqlmock.Rows {
	return sqlmock.NewRows([]string{"owner", "key", "value", "expires"}).AddRow(42, "flag", value, 0)
}

func wantFrom(t *testing.T, s *databucket.Store, key, want string) {
	t.Helper()
	zone{Store: s, t: t}.want(alice, key, want)
}

func TestErrorIsNeverCachedAsMiss(t *testing.T) {
	t.Parallel()
	s, mock := mocked(t)
	mock.ExpectQuery("SELECT").WillReturnError(errBroken)
	mock.ExpectQuery("SELECT").WillReturnRows(oneRow("1"))
	is(t, errOf2(s.Get(t.Context(), alice, "flag")), errBroken, "get", "client:42", `"flag"`)
	wantFrom(t, s, "flag", "1")
	wantFrom(t, s, "flag", "1")
	testkit.Equal(t, "Errors", s.Stats().Errors, 1)
}

func TestLoadThatFailsMidwayCachesNothing(t *testing.T) {
	t.Parallel()
	s, mock := mocked(t)
	mock.ExpectQuery("SELECT").WillReturnRows(alicesRows("old"))
	mock.ExpectQuery("SELECT").WillReturnRows(alicesRows("half").AddRow(42, "other", "x", 0).RowError(1, errBroken))
	mock.ExpectQuery("SELECT").WillReturnRows(oneRow("new"))
	must(t, s.Load(t.Context(), alice))
	is(t, s.Load(t.Context(), alice), errBroken, "load client:42")
	testkit.Equal(t, "LoadedOwners", s.Stats().LoadedOwners, 0)
	wantFrom(t, s, "flag", "new")
}

func TestRefusedWriteLeavesTheCache(t *testing.T) {
	t.Parallel()
	s, mock := mocked(t)
	refusal := &mysql.MySQLError{Number: 1142, Message: "denied"}
	mock.ExpectQuery("SELECT").WillReturnRows(alicesRows("old"))
	mock.ExpectExec("UPDATE").WillReturnError(refusal)
	must(t, s.Load(t.Context(), alice))
	err := s.Set(t.Context(), alice, "flag", "new")
	is(t, err, refusal)
	testkit.Equal(t, "unknown outcome", errors.Is(err, databucket.ErrUnknownOutcome), false)
	wantFrom(t, s, "flag", "old")
}

func TestInterruptedWriteIsInDoubt(t *testing.T) {
	t.Parallel()
	for _, number := range []uint16{1053, 1160, 1180, 1317, 1907, 1927, 2013, 9001} {
		s, mock := mocked(t)
		mock.ExpectExec("UPDATE").WillReturnError(&mysql.MySQLError{Number: number})
		is(t, s.Set(t.Context(), alice, "flag", "new"), databucket.ErrUnknownOutcome)
	}
}

func TestEveryWriteRetriesAConflict(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	for name, write := range map[string]func(*databucket.Store) error{
		"Set":            func(s *databucket.Store) error { return s.Set(ctx, alice, "flag", "2") },
		"Delete":         func(s *databucket.Store) error { return errOf(s.Delete(ctx, alice, "flag")) },
		"Incr":           func(s *databucket.Store) error { return errOf(s.Incr(ctx, global, "k", 1)) },
		"SetIfAbsent":    func(s *databucket.Store) error { return errOf(s.SetIfAbsent(ctx, alice, "k", "v")) },
		"CompareAndSwap": func(s *databucket.Store) error { return errOf(s.CompareAndSwap(ctx, global, "k", "a", "b")) },
		"Take":           func(s *databucket.Store) error { return errOf2(s.Take(ctx, alice, "flag")) },
	} {
		t.Run(name, func(t *testing.T) {
			s, mock := mocked(t)
			mock.ExpectQuery("SELECT").WillReturnRows(alicesRows("1"))
			must(t, s.Load(ctx, alice))
			for _, number := range []uint16{1213, 1020, 3101} {
				mock.ExpectExec("").WillReturnError(&mysql.MySQLError{Number: number})
			}
			mock.ExpectExec("").WillReturnResult(sqlmock.NewResult(1, 1))
			must(t, write(s))
			testkit.Equal(t, "Queries and Retries", [2]uint64{s.Stats().Queries, s.Stats().Retries}, [2]uint64{5, 3})
		})
	}
}

func TestRetriesAreBounded(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, mock := mocked(t)
		deadlock := &mysql.MySQLError{Number: 1213}
		for range 100 {
			mock.ExpectExec("UPDATE").WillReturnError(deadlock)
		}
		is(t, s.Set(t.Context(), global, "k", "v"), deadlock, "100 attempts")
	})
}

func TestCallersPoolGetsTheTimeout(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, mock := mocked(t, databucket.WithTimeout(3*time.Second))
		mock.ExpectQuery("SELECT").WillDelayFor(time.Hour).WillReturnRows(oneRow("late"))
		start := time.Now() // synctest's clock, which moves only while all goroutines wait
		is(t, errOf2(s.Get(t.Context(), global, "k")), sqlmock.ErrCancelled)
		testkit.Equal(t, "wait", time.Since(start), 3*time.Second)
	})
}

func TestWaitingForAConnectionCountsTowardsTheTimeout(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(context.Context, *databucket.Store) error{
		"Get":  func(ctx context.Context, s *databucket.Store) error { return errOf2(s.Get(ctx, global, "k")) },
		"Load": func(ctx context.Context, s *databucket.Store) error { return s.Load(ctx, alice) },
		"All":  func(ctx context.Context, s *databucket.Store) error { return errOf(collect(s.All(ctx))) },
	} {
		synctest.Test(t, func(t *testing.T) {
			db, mock, err := sqlmock.New()
			must(t, err)
			defer db.Close()
			db.SetMaxOpenConns(1)
			s, err := databucket.New(db, databucket.WithTimeout(3*time.Second))
			must(t, err)
			defer s.Close()
			mock.ExpectQuery("SELECT").WillDelayFor(2 * time.Second).WillReturnRows(oneRow("slow"))
			mock.ExpectQuery("SELECT").WillDelayFor(time.Hour).WillReturnRows(oneRow("hung"))
			go func() { _, _, _ = s.Get(t.Context(), global, "k") }()
			synctest.Wait()
			start := time.Now()
			testkit.Fails(t, call(t.Context(), s))
			testkit.Equal(t, name+"'s wait", time.Since(start), 3*time.Second)
		})
	}
}

func TestBackgroundRefresh(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, mock := mocked(t, databucket.WithRefreshInterval(10*time.Second))
		advance := func(d time.Duration) {
			<-time.After(d) // synctest's clock: no real time passes
			synctest.Wait()
		}
		mock.ExpectQuery("SELECT").WillReturnRows(alicesRows("1"))
		mock.ExpectQuery("SELECT").WillReturnError(errBroken)
		mock.ExpectQuery("SELECT").WillReturnRows(alicesRows("2"))
		must(t, s.Load(t.Context(), alice))

		advance(5*time.Second - 1)
		testkit.Equal(t, "queries before the earliest refresh", s.Stats().Queries, 1)
		advance(5*time.Second + 1)
		wantFrom(t, s, "flag", "1")
		testkit.Equal(t, "FailedRefreshes", s.Stats().FailedRefreshes, 1)
		testkit.Equal(t, "RefreshAge", s.Stats().RefreshAge, 10*time.Second)
		advance(10 * time.Second)
		wantFrom(t, s, "flag", "2")
		testkit.Equal(t, "RefreshAge is small", s.Stats().RefreshAge <= 6*time.Second, true)

		s.Unload(alice)
		advance(time.Hour)
		testkit.Equal(t, "queries with nothing cached", s.Stats().Queries, 3)

		must(t, s.Close())
		age := s.Stats().RefreshAge
		advance(time.Hour)
		testkit.Equal(t, "RefreshAge after Close", s.Stats().RefreshAge, age+time.Hour)
	})
}

func TestForksRefreshInOneQuery(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, mock := mocked(t, databucket.WithRefreshInterval(10*time.Second))
		other, gone, idle := s.Fork(), s.Fork(), s.Fork()
		defer other.Close()
		defer idle.Close()
		for range 3 {
			mock.ExpectQuery("SELECT").WillReturnRows(alicesRows("1"))
		}
		mock.ExpectQuery("SELECT").WillReturnError(errBroken)
		mock.ExpectQuery("SELECT").WillReturnRows(alicesRows("2"))
		for _, zone := range []*databucket.Store{s, other, gone} {
			must(t, zone.Load(t.Context(), alice))
		}
		must(t, gone.Close())
		<-time.After(20 * time.Second)
		synctest.Wait()
		for zone, failed := range map[*databucket.Store]uint64{s: 1, other: 1, gone: 0, idle: 0} {
			testkit.Equal(t, "FailedRefreshes", zone.Stats().FailedRefreshes, failed)
		}
		wantFrom(t, s, "flag", "2")
		wantFrom(t, other, "flag", "2")
		testkit.Equal(t, "queries: two loads and two refreshes", s.Stats().Queries+other.Stats().Queries, 4)
		testkit.Equal(t, "entries of the closed fork", gone.Stats().Entries, 0)
	})
}

func TestCloseInterruptsARefresh(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, mock := mocked(t, databucket.WithRefreshInterval(time.Second), databucket.WithTimeout(time.Hour))
		mock.ExpectQuery("SELECT").WillReturnRows(alicesRows("1"))
		mock.ExpectQuery("SELECT").WillDelayFor(time.Hour).WillReturnRows(alicesRows("2"))
		must(t, s.Load(t.Context(), alice))
		<-time.After(2 * time.Second)
		start := time.Now()
		must(t, s.Close())
		testkit.Equal(t, "wait", time.Since(start), 0)
	})
}

// Users' tests on plain sqlmock count on these, as the comment of New gives them.
func TestPlainCallsSuitSqlmock(t *testing.T) {
	t.Parallel()
	const atRow = "`key` = ? AND account_id = ? AND character_id = ? AND npc_id = ? AND bot_id = ? AND zone_id = ? AND instance_id = ?"
	exactly := func(query string) string { return "^" + regexp.QuoteMeta(query) + "$" }
	var clock testkit.Clock
	s, mock := mocked(t, databucket.WithClock(clock.Now))
	changes := func(query string, rows int64) *sqlmock.ExpectedExec {
		return mock.ExpectExec(query).WillReturnResult(sqlmock.NewResult(rows, rows))
	}
	z := zone{Store: s, t: t}
	mock.ExpectQuery(exactly("SELECT value, expires FROM data_buckets WHERE "+atRow)).WithArgs("k", 0, 42, 0, 0, 0, 0).WillReturnRows(oneRow("1"))
	z.want(alice, "k", "1")
	mock.ExpectQuery(exactly("SELECT character_id, `key`, value, expires FROM data_buckets WHERE character_id IN (42, 43) " +
		"AND (account_id | npc_id | bot_id | zone_id | instance_id) = 0")).WillReturnRows(alicesRows("1"))
	z.load(alice, bob)

	changes("^INSERT INTO data_buckets", 1).WithArgs("k", 0, 42, 0, 0, 0, 0, "2", 0)
	z.set(alice, "k", "2")
	changes("^UPDATE data_buckets", 1).WithArgs("3", 0, "k", 0, 42, 0, 0, 0, 0)
	z.set(alice, "k", "3")
	changes("^DELETE data_buckets", 1).WithArgs("k", 0, 42, 0, 0, 0, 0, testkit.Epoch-1)
	z.del(alice, "k", true)
	changes("^UPDATE data_buckets", 0)
	changes("^INSERT INTO data_buckets", 1)
	z.set(global, "k", "1")
}

func (z zone) wantMany(trips int, scope databucket.Scope, want map[string]string, absent ...string) {
	z.t.Helper()
	z.costs(trips, func() {
		got, err := z.GetMany(z.t.Context(), scope, append(slices.Collect(maps.Keys(want)), absent...))
		if err != nil || !maps.Equal(got, want) {
			z.t.Fatalf("GetMany = %.20q, %v; want %.20q", got, err, want)
		}
	})
}

func numbered(n int, value string) map[string]string {
	values := map[string]string{}
	for i := range n {
		values["k"+strconv.Itoa(i)] = value + strconv.Itoa(i)
	}
	return values
}

func TestGetMany(t *testing.T) {
	t.Parallel()
	for _, collation := range collations {
		z := openZone(t, collated(t, collation))
		for key, value := range map[string]string{"é": "1", "a": "", "row.x": "2", "row.y": "3"} {
			z.set(global, key, value)
		}
		z.set(global, "gone", "x", databucket.TTL(-time.Second))
		z.wantMany(1, global, map[string]string{"e": "1", "E": "1", "é": "1", "a": "", "A": "", "row.x": "2", "ROW.y": "3"}, "gone", "no", "row.z", "no")
		z.wantMany(0, global, map[string]string{})
	}
}

func TestManyKeysAndTheCache(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	values := numbered(1000, "v")
	z.costs(4, func() { must(t, z.SetMany(t.Context(), alice, values, databucket.TTL(time.Minute))) })
	z.wantMany(0, alice, values)
	other := z.fork()
	other.wantMany(1, alice, values, "missing")
	other.wantMany(0, alice, values, "missing")

	must(t, z.SetMany(t.Context(), alice, map[string]string{"k1": "x", "new": "y"}, databucket.KeepExpiry()))
	z.expires(alice, "k1", 60)
	z.expires(alice, "new", 0)
	z.costs(0, func() { must(t, z.SetMany(t.Context(), alice, nil)) })
}

func TestSetManyIsAllOrNothing(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	z.set(alice, "plain", "x")
	is(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "b.c": "2", "plain.d": "3"}), databucket.ErrPathConflict, "plain.d")
	is(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "A": "2"}), databucket.ErrInvalidKey, "same bucket")
	for _, same := range [][2]string{{"é", "É"}, {"e", "é"}, {"plain", "pláin"}, {"é.a", "É.a"}} {
		is(t, z.SetMany(t.Context(), alice, map[string]string{same[0]: "1", same[1]: "2"}), databucket.ErrInvalidKey, "same bucket")
	}
	testkit.Equal(t, "table", z.table(), "plain|x")
	must(t, z.SetMany(t.Context(), global, map[string]string{"é": "1", "É": "1", "e": "1"}))
	must(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "b.c": "2", "b.d": "3"}))
	z.wantMany(0, alice, map[string]string{"a": "1", "b": `{"c":"2","d":"3"}`, "b.d": "3"})
}

func TestSetManyOverThePacketLimit(t *testing.T) {
	t.Parallel()
	z := openZone(t, testkit.WithParams(buckettest.DSN(t), "maxAllowedPacket=300000"))
	values := numbered(20, strings.Repeat("'", 60000))
	z.tap.LoseReply("INSERT", 5)
	err := z.SetMany(t.Context(), global, values)
	testkit.Equal(t, fmt.Sprint(err, " is a plain failure"), err != nil && !errors.Is(err, databucket.ErrUnknownOutcome), true)
	testkit.Equal(t, "table", z.table(), "")
	z.costs(14, func() { must(t, z.SetMany(t.Context(), global, values)) })
	z.wantMany(1, global, values)

	values = numbered(20000, "")
	must(t, z.SetMany(t.Context(), global, values))
	z.wantMany(3, global, values)
}

func TestBatchesDoNotInterleave(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	keys := slices.Collect(maps.Keys(numbered(20, "")))
	for _, scope := range []databucket.Scope{global, alice, bob} {
		z.together(4, func(i int, _ *databucket.Store) error { // all through one cache
			for range 25 {
				if err := z.SetMany(t.Context(), scope, numbered(20, strconv.Itoa(i))); err != nil {
					return err
				}
				for range 10 {
					if got, err := z.GetMany(t.Context(), scope, keys); err != nil || !maps.Equal(got, numbered(20, got["k0"][:1])) {
						return errors.Join(err, fmt.Errorf("torn: %v", got))
					}
				}
			}
			return nil
		})
	}
	testkit.Equal(t, "some reads came from the cache", z.Stats().Hits > 0, true)
}
