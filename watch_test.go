package databucket_test

import (
	"context"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// byHand leaves the polls to the test.
var byHand = databucket.WithWatchInterval(math.MaxInt64)

func (z zone) watch(scope databucket.Scope, key string, opts ...databucket.ReadOption) *databucket.Watch {
	z.t.Helper()
	w, err := z.Watch(z.t.Context(), scope, key, opts...)
	must(z.t, err)
	return w
}

func (z zone) poll() {
	z.t.Helper()
	must(z.t, z.Poll(z.t.Context()))
}

// shows checks a watch's value, and takes the signal that it has changed.
func shows(t *testing.T, w *databucket.Watch, want string, changed bool) {
	t.Helper()
	testkit.Equal(t, "Value", orNone(w.Value()), want)
	signal := false
	select {
	case _, signal = <-w.Changed():
	default:
	}
	testkit.Equal(t, "a signal on Changed", signal, changed)
}

func TestWatchFollowsEveryScopeAndKindOfKey(t *testing.T) {
	t.Parallel()
	z := newZone(t, byHand)
	other := z.fork()
	for _, scope := range everyScope {
		other.set(scope, "event", "dawn")
		flat, accented := z.watch(scope, "EVENT"), z.watch(scope, "évent")
		nested, literal := z.watch(scope, "boss.hp"), z.watch(scope, "boss.hp", databucket.Literal())
		shows(t, flat, "dawn", false)
		shows(t, nested, none, false)

		other.set(scope, "event", "noon")
		other.set(scope, "event", "")
		other.set(scope, "boss.hp", "9")
		z.poll()
		shows(t, flat, "", true)
		shows(t, accented, "", true)
		shows(t, nested, "9", true)
		shows(t, literal, none, false)

		other.del(scope, "event", true)
		other.set(scope, "boss.name", "Vox")
		other.set(scope, "boss.hp", "old", databucket.Literal())
		z.poll()
		shows(t, flat, none, true)
		shows(t, nested, "9", false)
		shows(t, literal, "old", true)
		must(t, flat.Err())
	}
}

func TestWatchesShareOneQueryAndNoneCostNothing(t *testing.T) {
	t.Parallel()
	z := newZone(t, byHand)
	z.costs(0, z.poll)
	var watches []*databucket.Watch
	for i := range 20 {
		fork := z.fork()
		watches = append(watches, fork.watch(global, "event"), fork.watch(databucket.Client(uint64(i+1)), "mail"))
	}
	z.outside(global, "event", "on")
	z.outside(databucket.Client(20), "mail", "hello")
	before := len(z.tap.Sent())
	z.poll()
	testkit.Equal(t, "queries of a poll", len(z.tap.Sent())-before, 1)
	shows(t, watches[0], "on", true)
	shows(t, watches[1], none, false)
	shows(t, watches[39], "hello", true)
	for _, w := range watches {
		w.Stop()
	}
	z.costs(0, z.poll)
}

func TestWatchPollsByItselfAfterItsContextEnds(t *testing.T) {
	t.Parallel()
	const interval = 5 * time.Millisecond
	z := newZone(t, databucket.WithWatchInterval(interval))
	before, began := len(z.tap.Sent()), time.Now()
	ctx, cancel := context.WithCancel(t.Context())
	w, err := z.Watch(ctx, global, "event")
	must(t, err)
	cancel()
	z.fork().watch(global, "other")
	for i := range 5 {
		z.outside(global, "event", strconv.Itoa(i))
		<-w.Changed()
		shows(t, w, strconv.Itoa(i), false)
	}
	// Two first reads, and at most one poll in each interval that has begun.
	if sent, most := len(z.tap.Sent())-before, 3+int(time.Since(began)/interval); sent > most {
		t.Fatalf("%d queries, want at most %d", sent, most)
	}
}

func TestWatchSeesAnExpiry(t *testing.T) {
	t.Parallel()
	z := newZone(t, byHand)
	z.set(global, "event", "on", databucket.TTL(time.Minute))
	w := z.watch(global, "event")
	z.clock.Advance(time.Minute)
	z.poll()
	shows(t, w, "on", false)

	// A slow reply must not make a bucket that was renewed in time seem to have expired.
	finish := held(t, z.tap.HoldReply("SELECT"), func() error { return z.Poll(t.Context()) })
	z.set(global, "event", "on", databucket.TTL(time.Minute))
	z.clock.Advance(time.Minute)
	must(t, finish())
	shows(t, w, "on", false)

	z.clock.Advance(time.Second)
	z.poll()
	shows(t, w, none, true)
}

func TestWatchNeverGoesBack(t *testing.T) {
	t.Parallel()
	z := newZone(t, byHand)
	z.set(alice, "mail", "old")
	z.load(alice)
	first := z.watch(alice, "mail")
	finish := held(t, z.tap.HoldReply("SELECT"), func() error { return z.Poll(t.Context()) })
	z.set(alice, "mail", "new")
	second := z.watch(alice, "mail")
	must(t, finish())
	shows(t, second, "new", false)
	z.want(alice, "mail", "new", databucket.CachedOnly())
	z.poll()
	shows(t, first, "new", true)
}

func TestWatchKeepsItsValueInAnOutage(t *testing.T) {
	t.Parallel()
	z := newZone(t, byHand)
	z.set(global, "motd", "hello")
	z.set(global, "event", "on", databucket.TTL(time.Minute))
	motd, event := z.watch(global, "motd"), z.watch(global, "event")
	z.tap.SetDown(true)
	z.outside(global, "motd", "goodbye")
	testkit.Fails(t, z.Poll(t.Context()))
	shows(t, motd, "hello", false)
	shows(t, event, "on", false)
	testkit.Fails(t, motd.Err(), `watch global "motd"`)
	testkit.Fails(t, errOf(z.Watch(t.Context(), global, "late")), `watch global "late"`)

	z.clock.Advance(time.Hour)
	testkit.Fails(t, z.Poll(t.Context()))
	shows(t, motd, "hello", false)
	shows(t, event, none, true)

	z.tap.SetDown(false)
	z.poll()
	shows(t, motd, "goodbye", true)
	must(t, motd.Err())
}

func TestWatchBringsAChangeIntoTheCache(t *testing.T) {
	t.Parallel()
	z := newZone(t, byHand)
	idle := z.fork()
	z.load(alice)
	idle.load(alice)
	w := z.watch(alice, "mail.subject")
	z.watch(global, "event")
	z.outside(alice, "mail", `{"subject":"hello","from":"Bob"}`)
	z.poll()
	shows(t, w, "hello", true)
	z.wantAt(0, alice, "mail.from", "Bob")
	idle.wantAt(0, alice, "mail.from", none)
	z.wantAt(1, global, "event", none)

	z.sql.Do("DELETE FROM data_buckets")
	z.poll()
	z.wantAt(0, alice, "mail", none)
}

// A read that is slow to leave can find a newer value than one that was asked for after it.
func TestAWatchIsNeverAheadOfTheCache(t *testing.T) {
	t.Parallel()
	for name, overtake := range map[string]func(zone){
		"a refresh": zone.refresh,
		"a write":   func(z zone) { z.set(alice, "mail", "own") },
	} {
		t.Run(name, func(t *testing.T) {
			z := newZone(t, byHand)
			z.load(alice)
			var w *databucket.Watch
			for i, read := range []func() error{
				func() (err error) { w, err = z.Watch(t.Context(), alice, "mail"); return err },
				func() error { return z.Poll(t.Context()) },
			} {
				letter := "letter " + strconv.Itoa(i)
				finish := held(t, z.tap.HoldRequest("SELECT"), read)
				overtake(z)
				z.outside(alice, "mail", letter)
				must(t, finish())
				z.wantAt(0, alice, "mail", orNone(w.Value()))
				z.poll()
				shows(t, w, letter, true)
				z.wantAt(0, alice, "mail", letter)
			}
		})
	}
}

func TestOneWatchsBadKeyHarmsNoOther(t *testing.T) {
	t.Parallel()
	z := newZone(t, byHand)
	bad := z.watch(global, "party🎉")
	var good []*databucket.Watch
	for _, key := range []string{"event", "évent", "EVENT"} {
		good = append(good, z.fork().watch(global, key))
	}
	z.sql.Do("ALTER TABLE data_buckets MODIFY `key` varchar(100) CHARACTER SET latin1")
	z.outside(global, "event", "on")
	is(t, z.Poll(t.Context()), databucket.ErrInvalidKey)
	is(t, bad.Err(), databucket.ErrInvalidKey, "party")
	for _, w := range good {
		shows(t, w, "on", true)
		must(t, w.Err())
	}
}

func TestClosingAStoreEndsOnlyItsOwnWatches(t *testing.T) {
	t.Parallel()
	z := newZone(t, byHand)
	stays := z.fork()
	z.load(alice)
	closed, stopped, open := z.watch(alice, "mail"), stays.watch(alice, "mail"), stays.watch(alice, "mail")
	z.outside(alice, "mail", "hello")
	finish := held(t, z.tap.HoldReply("SELECT"), func() error { return z.Poll(t.Context()) })
	must(t, z.Close())
	stopped.Stop()
	must(t, finish())
	shows(t, open, "hello", true)
	must(t, open.Err())
	testkit.Equal(t, "entries of the closed store", z.Stats().Entries, 0)
	for _, w := range []*databucket.Watch{closed, stopped} {
		for range w.Changed() {
			t.Fatal("a signal after the end")
		}
		w.Stop()
		shows(t, w, none, false)
		is(t, w.Err(), databucket.ErrClosed)
	}
	is(t, errOf(z.Watch(t.Context(), alice, "mail")), databucket.ErrClosed)
}

func TestWatchRefusesBadInput(t *testing.T) {
	t.Parallel()
	z := newZone(t, byHand)
	z.costs(0, func() {
		is(t, errOf(z.Watch(t.Context(), databucket.Client(0), "k")), databucket.ErrInvalidScope)
		is(t, errOf(z.Watch(t.Context(), global, "")), databucket.ErrInvalidKey)
		is(t, errOf(z.Watch(t.Context(), global, "k", databucket.CachedOnly())), databucket.ErrNotCached)
		testkit.Fails(t, errOf(z.Watch(t.Context(), global, "k", nil)), "nil")
		z.poll()
	})
	testkit.Fails(t, errOf(databucket.Open(t.Context(), z.sql.DSN, databucket.WithWatchInterval(0))), "watch interval")
}

func TestWatchesOfOneKeyOfManyOwners(t *testing.T) {
	t.Parallel()
	z := newZone(t, byHand)
	scopes := append([]databucket.Scope{databucket.Client(math.MaxUint64), databucket.Client(math.MaxUint64 - 1)}, everyScope...)
	for id := range uint64(250) {
		scopes = append(scopes, databucket.Client(100+id))
	}
	var watches, accented []*databucket.Watch
	var mail []databucket.Bucket
	for i, scope := range scopes {
		watches, accented = append(watches, z.watch(scope, "Mail")), append(accented, z.watch(scope, "máil"))
		if i%10 != 9 {
			mail = append(mail, databucket.Bucket{Scope: scope, Key: "mail", Value: scope.String()})
		}
	}
	must(t, errOf(z.Restore(t.Context(), mail, true)))
	z.costs(1, z.poll)
	sent := z.tap.Sent()
	// Two keys, in seven kinds of scope, and the clients in two parts.
	testkit.Equal(t, "SELECTs in the poll", strings.Count(sent[len(sent)-1], "SELECT"), 16)
	for i, scope := range scopes {
		want := orNone(scope.String(), i%10 != 9)
		shows(t, watches[i], want, want != none)
		shows(t, accented[i], want, want != none)
	}
}
