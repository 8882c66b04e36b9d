package databucket_test

import (
	"bytes"
	"errors"
	"log/slog"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestUncachedScopes(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	other := z.fork()
	for _, scope := range []databucket.Scope{global, databucket.NPC(1), databucket.Account(1)} {
		z.costs(0, func() { is(t, z.Load(t.Context(), alice, scope), databucket.ErrInvalidScope, scope.String()) })
		z.wantAt(1, scope, "k", none)
		z.set(scope, "k", "mine")
		other.set(scope, "k", "theirs")
		z.wantAt(1, scope, "k", "theirs")
		z.wantAt(1, scope, "k", "theirs")
	}
	is(t, z.Load(t.Context(), databucket.Client(0)), databucket.ErrInvalidScope)
	is(t, z.LoadBots(t.Context(), 0, 1), databucket.ErrInvalidScope)
	is(t, z.LoadBots(t.Context(), 1, 0), databucket.ErrInvalidScope)
	testkit.Equal(t, "entries and owners", z.Stats().Entries+z.Stats().LoadedOwners, 0)
}

func TestLoadedOwnersCostNothing(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	var clients []databucket.Scope
	for id := range uint64(70) {
		clients = append(clients, databucket.Client(id+1))
		z.outside(clients[id], "flag", strconv.FormatUint(id, 10))
	}
	z.costs(1, func() { z.load(clients...) })
	for i, client := range clients {
		z.wantAt(0, client, "FLAG", strconv.Itoa(i))
		z.wantAt(0, client, "other", none)
	}
	stats := z.Stats()
	testkit.Equal(t, "Stats", stats, databucket.Stats{Hits: 70, CachedMisses: 70, Queries: 1, Entries: 70, LoadedOwners: 70})

	z.set(alice, "new", "1")
	z.del(alice, "flag", true)
	z.wantAt(0, alice, "new", "1")
	z.wantAt(0, alice, "flag", none)
	z.costs(0, func() { z.Unload(clients...) })
	testkit.Equal(t, "entries and owners", z.Stats().Entries+z.Stats().LoadedOwners, 0)
	z.costs(3, func() { z.load(alice, databucket.Bot(1), bob, databucket.Zone(1, 0), alice, databucket.Zone(1, 1)) })
	z.costs(0, func() { z.load() })
}

func TestCachedReadsAllocateNothing(t *testing.T) {
	z := newZone(t, databucket.WithLogger(slog.Default()))
	z.set(alice, "CharMaxLevel", "60", databucket.TTL(time.Hour))
	z.set(alice, "pop.flags.air", "1")
	z.load(alice)
	for _, key := range []string{"charMAXlevel", "Missing", "POP.flags.air", "pop.flags", "pop.none"} {
		testkit.Equal(t, "allocations for "+key, testing.AllocsPerRun(100, func() {
			_, _, err := z.Get(t.Context(), alice, key)
			must(t, err)
			_, _, err = z.Lookup(t.Context(), alice, key, databucket.Literal())
			must(t, err)
		}), 0)
	}
}

func TestArrivingAndLeavingClear(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	other, pet, mule := z.fork(), databucket.Bot(1), databucket.Bot(2)
	spawn := func(client databucket.Scope, bots ...uint32) {
		z.costs(1, func() { must(t, z.LoadBots(t.Context(), client.ID(), bots...)) })
	}
	z.want(alice, "k", none)
	z.want(pet, "k", none)
	other.set(alice, "k", "1")
	other.set(pet, "k", "1")
	z.load(alice, bob)
	spawn(alice, 1, 2)
	z.wantAt(0, alice, "k", "1")
	z.wantAt(0, pet, "k", "1")

	other.set(pet, "k", "2")
	spawn(alice, 1)
	z.wantAt(0, pet, "k", "2")
	z.wantAt(0, mule, "k", none)

	z.load(alice) // she arrives again, without having left
	testkit.Equal(t, "LoadedOwners", z.Stats().LoadedOwners, 2)
	z.wantAt(1, pet, "k", "2")

	spawn(alice, 1, 2)
	spawn(bob, 2)
	z.Unload(alice)
	z.wantAt(1, alice, "k", "1")
	z.wantAt(1, pet, "k", "2")
	z.wantAt(0, mule, "k", none) // now Bob's
	z.Unload(bob)
	testkit.Equal(t, "LoadedOwners", z.Stats().LoadedOwners, 0)
}

func TestOwnersThatAreNotLoaded(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.outside(alice, "hit", "1")
	for _, trips := range []int{1, 0} {
		z.wantAt(trips, alice, "hit", "1")
		z.wantAt(trips, alice, "miss", none)
	}
	z.outside(alice, "miss", "2")
	z.clock.Advance(time.Hour)
	z.wantAt(0, alice, "miss", none)
	z.costs(0, z.refresh)
	testkit.Equal(t, "Entries", z.Stats().Entries, 0)
	z.wantAt(1, alice, "miss", "2")

	z.outside(alice, "miss", "3")
	z.wantAt(1, alice, "miss", "3", databucket.Fresh())
	z.wantAt(0, alice, "miss", "3")
}

func TestRefreshBringsOutsideWrites(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.outside(alice, "edited", "1")
	z.outside(alice, "deleted", "1")
	z.load(alice)
	z.outside(alice, "edited", "2")
	z.outside(alice, "inserted", "2")
	z.sql.Do("DELETE FROM data_buckets WHERE `key` = 'deleted'")
	z.wantAt(0, alice, "edited", "1")
	z.costs(1, z.refresh)
	z.wantAt(0, alice, "edited", "2")
	z.wantAt(0, alice, "inserted", "2")
	z.wantAt(0, alice, "deleted", none)

	for id := range uint64(250) {
		z.load(databucket.Client(id + 1))
	}
	z.costs(3, z.refresh)
}

func TestWhileTheDatabaseIsDown(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	z := newZone(t, databucket.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	z.set(alice, "k", "1")
	z.set(bob, "k", "1")
	z.load(alice, bob)
	z.tap.SetDown(true)
	z.clock.Advance(time.Minute)
	testkit.Fails(t, z.Refresh(t.Context()), "refresh")
	testkit.Fails(t, z.Set(t.Context(), alice, "k", "2"), "refused")
	testkit.Fails(t, errOf2(z.Get(t.Context(), global, "k")), "refused")
	testkit.Fails(t, z.Load(t.Context(), bob), "refused")
	testkit.Fails(t, errOf2(z.Get(t.Context(), bob, "k")), "refused")
	z.wantAt(0, alice, "k", "1")
	z.wantAt(0, alice, "other", none)
	if s := z.Stats(); s.FailedRefreshes != 1 || s.Errors != 5 || s.RefreshAge != time.Minute {
		t.Errorf("Stats = %+v", s)
	}
	testkit.Contains(t, log.String(), "WARN", "refresh failed")

	z.tap.SetDown(false)
	z.refresh()
	testkit.Equal(t, "RefreshAge", z.Stats().RefreshAge, 0)
}

func TestDebugLog(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	z := newZone(t, databucket.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	z.set(alice, "a", "secret")
	z.set(alice, "b", "secret")
	z.set(databucket.Bot(1), "c", "secret")
	z.load(alice)
	must(t, z.LoadBots(t.Context(), 42, 1))
	z.want(alice, "a", "secret")
	z.want(global, "a", none)
	z.Unload(alice)
	testkit.Contains(t, log.String(), "scope=client:42 key=a source=cache found=true",
		"scope=global key=a source=database found=false", "scopes=[client:42] entries=3")
	testkit.Equal(t, "a value is logged", bytes.Contains(log.Bytes(), []byte("secret")), false)
}

func TestOneOwnersTroubleStarvesNoOther(t *testing.T) {
	t.Parallel()
	db, mock, err := sqlmock.New()
	must(t, err)
	defer db.Close()
	troubled, err := databucket.New(db, databucket.WithRefreshInterval(0), databucket.WithLogger(nil))
	must(t, err)
	defer troubled.Close()
	fork := troubled.Fork()
	defer fork.Close()
	expect := func(owners string) *sqlmock.ExpectedQuery { return mock.ExpectQuery(regexp.QuoteMeta(owners)) }
	answer := func(owners string, id int, value string) {
		expect(owners).WillReturnRows(sqlmock.NewRows([]string{"id", "key", "value", "expires"}).AddRow(id, "k", value, 0))
	}
	refuse := func(owners string) {
		expect(owners).WillReturnError(&mysql.MySQLError{Number: 1969, Message: "max_statement_time exceeded"})
	}
	reachable := func() { expect("LIMIT 1").WillReturnRows(sqlmock.NewRows([]string{"id"})) }
	answer("IN (1)", 1, "old")
	answer("IN (2)", 2, "old")
	answer("bot_id IN (3)", 3, "old")
	must(t, errors.Join(troubled.Load(t.Context(), databucket.Client(1)), fork.Load(t.Context(), databucket.Client(2), databucket.Bot(3))))

	refuse("IN (1, 2)")
	reachable()
	answer("bot_id IN (3)", 3, "new")
	refuse("IN (1)")
	reachable()
	answer("IN (2)", 2, "new")
	testkit.Fails(t, troubled.RefreshFamily(t.Context()), "max_statement_time")
	// From now on the owner at fault comes last, and alone.
	answer("IN (2)", 2, "newer")
	answer("bot_id IN (3)", 3, "newer")
	refuse("IN (1)")
	testkit.Fails(t, troubled.RefreshFamily(t.Context()), "max_statement_time")
	must(t, mock.ExpectationsWereMet())

	zone{Store: troubled, t: t}.want(databucket.Client(1), "k", "old")
	zone{Store: fork, t: t}.want(databucket.Client(2), "k", "newer")
	zone{Store: fork, t: t}.want(databucket.Bot(3), "k", "newer")
	testkit.Equal(t, "failed refreshes", [2]uint64{troubled.Stats().FailedRefreshes, fork.Stats().FailedRefreshes}, [2]uint64{2, 0})
}
