package databucket_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"expvar"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

// docs/recipes.md quotes each of these examples.
func TestRecipesAreTheExamples(t *testing.T) {
	t.Parallel()
	read := func(name string) string {
		text, err := os.ReadFile(name)
		must(t, err)
		return strings.ReplaceAll(string(text), "\t", "")
	}
	examples := read("example_recipes_test.go")
	recipes := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("docs/recipes.md"), -1)
	testkit.Equal(t, "recipes", len(recipes), strings.Count(examples, "\nfunc Example"))
	for _, recipe := range recipes {
		testkit.Contains(t, examples, recipe[1])
	}
}

// twoZones opens them as a game would, but for a shorter watch interval.
func twoZones(setup ...string) (qeynos, freeport *databucket.Store, done func()) {
	dsn, drop := exampleDSN(setup...)
	qeynos, err := databucket.Open(ctx, dsn, databucket.WithWatchInterval(10*time.Millisecond))
	check(err)
	freeport = qeynos.Fork()
	return qeynos, freeport, func() {
		check(errors.Join(qeynos.Close(), freeport.Close()))
		drop()
	}
}

// visitOf enters a client. Closing the store ends the visit.
func visitOf(zone *databucket.Store, characterID uint64) *databucket.Session {
	session, err := zone.Enter(ctx, databucket.Client(characterID))
	check(err)
	return session
}

type gameZone struct {
	store    *databucket.Store
	arrivals chan *databucket.Session // buffered
	players  []*databucket.Session    // only the tick uses it
}

// serve runs on the goroutine of a player's connection, whose end is that of conn.
func (z *gameZone) serve(conn context.Context, player databucket.Scope) error {
	session, err := z.store.Enter(conn, player)
	if err != nil {
		return err
	}
	select {
	case z.arrivals <- session:
	case <-conn.Done():
	case <-session.Done():
	}
	select {
	case <-conn.Done(): // the player has left, or the link has died
	case <-session.Done(): // the player has entered again, or the zone has closed
	}
	return session.Leave(conn)
}

// tick never waits for SQL.
func (z *gameZone) tick() {
	for len(z.arrivals) > 0 {
		z.players = append(z.players, <-z.arrivals)
	}
	z.players = slices.DeleteFunc(z.players, func(s *databucket.Session) bool { return s.Err() != nil })
	for _, session := range z.players {
		if err := session.Incr("ticks_played", 1); err != nil {
			slog.Warn("a tick was not counted", "error", err) // the session has just ended, or the queue is full
		}
	}
}

// run ticks until ctx ends, and then commits what is still queued.
func (z *gameZone) run(ctx context.Context, ticks <-chan time.Time) error {
	for {
		select {
		case <-ticks:
			z.tick()
		case <-ctx.Done():
			return z.store.Close()
		}
	}
}

func Example_tickLoop() {
	first, second, done := twoZones()
	defer done()
	reader, player := first.Fork(), databucket.Client(42)
	defer reader.Close()
	qeynos := &gameZone{store: first, arrivals: make(chan *databucket.Session, 100)}
	freeport := &gameZone{store: second, arrivals: make(chan *databucket.Session, 100)}
	// connect returns once the player waits for the next tick.
	connect := func(z *gameZone) (hangUp func(), left <-chan error) {
		conn, hangUp := context.WithCancel(ctx)
		result := make(chan error, 1)
		go func() { result <- z.serve(conn, player) }()
		z.arrivals <- <-z.arrivals
		return hangUp, result
	}
	report := func(event string, err error) {
		ticks, _, readErr := reader.Get(ctx, player, "ticks_played", databucket.Fresh())
		fmt.Println(event, ticks, errors.Join(err, readErr))
	}

	// The example makes the ticks itself, so that it knows their number.
	_, replaced := connect(qeynos)
	qeynos.tick()
	hangUp, left := connect(qeynos)
	report("after a reconnect:", <-replaced)

	qeynos.tick()
	hangUp()
	report("after a link death:", <-left)

	qeynos.tick() // which has no player now
	_, left = connect(freeport)
	game, stop := context.WithCancel(ctx)
	ticks := make(chan time.Time)
	go func() {
		ticks <- time.Now()
		stop()
	}()
	report("after a shutdown:", errors.Join(freeport.run(game, ticks), <-left))
	// Output:
	// after a reconnect: 1 <nil>
	// after a link death: 2 <nil>
	// after a shutdown: 3 <nil>
}

func Example_handover() {
	qeynos, freeport, done := twoZones()
	defer done()
	player := databucket.Client(42)

	before, err := qeynos.Enter(ctx, player)
	check(err)
	check(before.Set("sword", "1"))
	check(before.Leave(ctx)) // now send the player on

	after, err := freeport.Enter(ctx, player)
	check(err)
	fmt.Println(after.Get("sword"))
	fmt.Println(errors.Is(before.Set("sword", "2"), databucket.ErrNotOwner)) // a late save
	// Output:
	// 1 true <nil>
	// true
}

func Example_questLog() {
	zone, done := exampleStore()
	defer done()
	session := visitOf(zone, 42)

	check(session.Set("quest_epic", "1"))
	check(session.Incr("quest_rats", 3))

	switch quests, err := session.List("quest_"); {
	case errors.Is(err, databucket.ErrNotCached): // draw it in a later tick
	case err != nil:
		fmt.Println(err)
	default:
		for _, b := range quests {
			fmt.Println(b.Key, b.Value)
		}
	}
	// Output:
	// quest_epic 1
	// quest_rats 3
}

func Example_rewardOnce() {
	zone, done := exampleStore()
	defer done()
	session := visitOf(zone, 42)

	for range 2 {
		fmt.Println(session.Once(ctx, "epic_reward", func(tx *databucket.Tx) error {
			_, err := tx.Incr(session.Scope(), "gold", 1000)
			return err
		}))
	}
	fmt.Println(session.Get("gold"))
	// Output:
	// true <nil>
	// false <nil>
	// 1000 true <nil>
}

func Example_dailyReset() {
	dsn, done := exampleDSN()
	defer done()
	sixOClock := time.Date(2030, 5, 2, 6, 0, 0, 0, time.UTC)
	zone, err := databucket.Open(ctx, dsn, databucket.WithClock(func() time.Time { return sixOClock }))
	check(err)
	defer zone.Close()
	session := visitOf(zone, 42)

	claim := func(now time.Time) (bool, error) {
		const reset = 6 * time.Hour // in UTC
		day := now.UTC().Add(-reset).Format(time.DateOnly)
		return session.Once(ctx, "daily_"+day, func(tx *databucket.Tx) error {
			_, err := tx.Incr(session.Scope(), "gold", 100)
			return err
		}, databucket.TTL(48*time.Hour))
	}

	// The first two calls began just before the reset, and reach the store after it.
	for _, now := range []time.Time{sixOClock.Add(-time.Millisecond), sixOClock.Add(-time.Nanosecond), sixOClock, sixOClock} {
		fmt.Println(claim(now))
	}
	// Output:
	// true <nil>
	// false <nil>
	// true <nil>
	// false <nil>
}

func Example_trade() {
	zone, done := exampleStore("CREATE TABLE inventory (item_id int PRIMARY KEY, owner bigint)", "INSERT INTO inventory VALUES (1001, 42)")
	defer done()
	seller, buyer := visitOf(zone, 42), visitOf(zone, 43)

	sell := func(item, price int64) error {
		return seller.Transact(ctx, func(tx *databucket.Tx) error {
			result, err := tx.Exec("UPDATE inventory SET owner = ? WHERE item_id = ? AND owner = ?",
				buyer.Scope().ID(), item, seller.Scope().ID())
			if err != nil {
				return err
			}
			if moved, _ := result.RowsAffected(); moved == 0 {
				return errors.New("the item is gone")
			}
			if left, err := tx.Incr(buyer.Scope(), "gold", -price); err != nil {
				return err
			} else if left < 0 {
				return errors.New("the buyer cannot pay")
			}
			_, err = tx.Incr(seller.Scope(), "gold", price)
			return err
		}, buyer)
	}

	check(buyer.Set("gold", "80"))
	for _, price := range []int64{100, 50, 10} {
		fmt.Println(sell(1001, price))
	}
	fmt.Println(buyer.Get("gold"))
	fmt.Println(seller.Get("gold"))
	// Output:
	// the buyer cannot pay
	// <nil>
	// the item is gone
	// 30 true <nil>
	// 50 true <nil>
}

type Letter struct {
	Text string
	Gold uint32
}

// sendLetter takes an id that no other letter has, such as a hexadecimal number.
func sendLetter(ctx context.Context, from *databucket.Session, to databucket.Scope, id string, letter Letter) error {
	_, err := from.Once(ctx, "sent_"+id, func(tx *databucket.Tx) error {
		if left, err := tx.Incr(from.Scope(), "gold", -int64(letter.Gold)); err != nil {
			return err
		} else if left < 0 {
			return errors.New("the sender cannot pay")
		}
		return databucket.Key[Letter]("mail."+id).SetTx(tx, to, letter, databucket.Unheld())
	}, databucket.TTL(7*24*time.Hour))
	return err
}

// collectLetter does nothing if the letter has gone.
func collectLetter(ctx context.Context, session *databucket.Session, id string) error {
	return session.Transact(ctx, func(tx *databucket.Tx) error {
		letter, ok, err := databucket.Key[Letter]("mail."+id).GetTx(tx, session.Scope())
		if err != nil || !ok {
			return err
		}
		if _, err := tx.Delete(session.Scope(), "mail."+id); err != nil {
			return err
		}
		_, err = tx.Incr(session.Scope(), "gold", int64(letter.Gold))
		return err
	})
}

func Example_mail() {
	qeynos, freeport, done := twoZones()
	defer done()
	sender, receiver := visitOf(qeynos, 42), visitOf(freeport, 43)
	check(sender.Set("gold", "80"))
	mailbox, err := freeport.Watch(ctx, receiver.Scope(), "mail")
	check(err)
	defer mailbox.Stop()

	fmt.Println(sendLetter(ctx, sender, receiver.Scope(), "3e8", Letter{"All that I have, and more.", 81}))
	for range 2 {
		check(sendLetter(ctx, sender, receiver.Scope(), "3e9", Letter{"For the boat.", 30}))
	}
	<-mailbox.Changed()
	fmt.Println(databucket.Key[map[string]Letter]("mail").Get(ctx, freeport, receiver.Scope()))
	for range 2 {
		check(collectLetter(ctx, receiver, "3e9"))
	}
	fmt.Println(sender.Get("gold"))
	fmt.Println(receiver.Get("gold"))
	fmt.Println(receiver.Get("mail"))
	// Output:
	// the sender cannot pay
	// map[3e9:{For the boat. 30}] true <nil>
	// 50 true <nil>
	// 30 true <nil>
	//  false <nil>
}

func deleteCharacter(ctx context.Context, store *databucket.Store, id uint64, bots ...uint32) (err error) {
	session, err := store.Enter(ctx, databucket.Client(id))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Leave(ctx)) }()
	if err := store.LoadBots(ctx, id, bots...); err != nil {
		return err
	}
	owners := []databucket.Scope{session.Scope()}
	for _, bot := range bots {
		owners = append(owners, databucket.Bot(bot))
	}
	return session.Transact(ctx, func(tx *databucket.Tx) error {
		for _, owner := range owners {
			for b, err := range tx.List(owner, "") {
				if err == nil {
					_, err = tx.Delete(owner, b.Key, databucket.Literal())
				}
				if err != nil {
					return err
				}
			}
		}
		_, err := tx.Exec("DELETE FROM character_data WHERE id = ?", id)
		return err
	})
}

func Example_deleteCharacter() {
	zone, lobby, done := twoZones("CREATE TABLE character_data (id bigint PRIMARY KEY)", "INSERT INTO character_data VALUES (42)")
	defer done()
	playing, other := visitOf(zone, 42), visitOf(zone, 43)
	check(zone.LoadBots(ctx, 42, 7))
	check(errors.Join(
		zone.Set(ctx, playing.Scope(), "pop.flags.air", "1"),
		zone.Set(ctx, playing.Scope(), "v1.5", "old", databucket.Literal()),
		zone.Set(ctx, databucket.Bot(7), "stance", "2"),
		zone.Set(ctx, other.Scope(), "gold", "5")))

	check(deleteCharacter(ctx, lobby, 42, 7))

	fmt.Println(errors.Is(zone.Set(ctx, databucket.Bot(7), "stance", "3"), databucket.ErrNotOwner))
	fmt.Println(errors.Is(playing.Set("gold", "1"), databucket.ErrNotOwner))
	for b, err := range lobby.All(ctx) {
		fmt.Println(b.Scope, b.Key, err)
	}
	// Output:
	// true
	// true
	// client:43 gold <nil>
}

func Example_newField() {
	zone, done := exampleStore()
	defer done()
	player := visitOf(zone, 42).Scope()

	type OldProfile struct{ Level int }
	type Profile struct {
		Level int
		Title string // new: "" in what was stored before
	}

	check(databucket.Key[Profile]("profile").Update(ctx, zone, player, func(p *Profile) error {
		p.Title = "the Bold"
		return nil
	}))
	// A zone that still runs the old code:
	check(databucket.Key[OldProfile]("profile").Update(ctx, zone, player, func(p *OldProfile) error {
		p.Level++
		return nil
	}))

	fmt.Println(zone.Get(ctx, player, "profile"))
	// Output: {"Level":1,"Title":"the Bold"} true <nil>
}

func Example_worldEvent() {
	qeynos, freeport, done := twoZones()
	defer done()

	event, err := freeport.Watch(ctx, databucket.Global(), "event")
	check(err)
	defer event.Stop()

	check(qeynos.Set(ctx, databucket.Global(), "event", "double_xp", databucket.TTL(2*time.Hour)))

	<-event.Changed() // a tick would not wait, and would only call Value
	fmt.Println(event.Value())
	// Output: double_xp true
}

func Example_guild() {
	zone, done := exampleStore()
	defer done()
	session := visitOf(zone, 42)
	check(session.Set("gold", "80"))

	queue := zone.NewQueue(databucket.QueueConfig{})         // one for the zone
	check(queue.Incr(databucket.Global(), "guild_7_xp", 25)) // from a tick, in any number of zones

	check(session.Transact(ctx, func(tx *databucket.Tx) error { // a deposit
		if left, err := tx.Incr(session.Scope(), "gold", -50); err != nil {
			return err
		} else if left < 0 {
			return errors.New("the player cannot pay")
		}
		_, err := tx.Incr(databucket.Global(), "guild_7_bank", 50)
		return err
	}))

	check(queue.Flush(ctx))
	fmt.Println(zone.GetMany(ctx, databucket.Global(), []string{"guild_7_bank", "guild_7_xp"}))
	// Output: map[guild_7_bank:50 guild_7_xp:25] <nil>
}

func Example_leaderboard() {
	zone, done := exampleStore()
	defer done()
	session, rival := visitOf(zone, 42), visitOf(zone, 43)
	check(errors.Join(rival.Incr("kills", 10), rival.Leave(ctx)))

	check(session.Incr("kills", 9))
	check(session.Flush(ctx)) // Top and Rank read the table, and not the queue

	top, err := zone.Top(ctx, databucket.KindClient, "kills", 10)
	check(err)
	for _, b := range top {
		fmt.Println(b.Scope, b.Value)
	}
	fmt.Println(zone.Rank(ctx, session.Scope(), "kills"))
	// Output:
	// client:43 10
	// client:42 9
	// 2 true <nil>
}

// handInTail is the game's code.
func handInTail(ctx context.Context, session *databucket.Session) error {
	if err := session.Incr("tails", 1); err != nil {
		return err
	}
	text, _, err := session.Get("tails")
	if tails, _ := strconv.Atoi(text); err != nil || tails < 10 {
		return err
	}
	_, err = session.Once(ctx, "rat_bounty", func(tx *databucket.Tx) error {
		_, err := tx.Incr(session.Scope(), "gold", 50)
		return err
	})
	return err
}

func TestTheTenthTailPays(t *testing.T) {
	mock, player := buckettest.NewMock(t), databucket.Client(42)
	mock.ExpectLoad(player, map[string]string{"tails": "9", "gold": "5"})
	mock.ExpectTransaction().Sets(player, "gold", "55").SetsAny(player, "rat_bounty").UnknownOutcome()

	session, err := mock.Store.Enter(t.Context(), player)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(handInTail(t.Context(), session), session.Leave(t.Context())); err != nil {
		t.Fatal(err)
	}
	if tails, _ := mock.Stored(player, "tails"); tails != "10" {
		t.Errorf("tails = %q, want 10", tails)
	}
}

// On a real server, handInTail does what the Mock's test expects.
func Example_testedCode() {
	zone, done := exampleStore()
	defer done()
	session := visitOf(zone, 42)
	check(zone.SetMany(ctx, session.Scope(), map[string]string{"tails": "9", "gold": "5"}))

	check(errors.Join(handInTail(ctx, session), session.Leave(ctx)))
	fmt.Println(zone.GetMany(ctx, session.Scope(), []string{"tails", "gold"}))
	// Output: map[gold:55 tails:10] <nil>
}

func Example_metrics() {
	zone, done := exampleStore()
	defer done()

	metrics := expvar.Func(func() any { return zone.Stats() }) // for expvar.Publish

	fmt.Println(strings.Contains(metrics.String(), `"UnknownOutcomes":0`))
	// Output: true
}

// A fakeOtelsql wraps a driver as that package does, which is no dependency of ours.
type fakeOtelsql struct {
	inner       driver.Driver
	connections atomic.Int64
}

func (f *fakeOtelsql) WrapDriver(d driver.Driver) driver.Driver       { f.inner = d; return f }
func (f *fakeOtelsql) OpenConnector(string) (driver.Connector, error) { return f, nil }
func (f *fakeOtelsql) Driver() driver.Driver                          { return f }
func (f *fakeOtelsql) Open(name string) (driver.Conn, error)          { return f.inner.Open(name) }

func (f *fakeOtelsql) Connect(ctx context.Context) (driver.Conn, error) {
	f.connections.Add(1)
	connector, err := f.inner.(driver.DriverContext).OpenConnector("")
	if err != nil {
		return nil, err
	}
	return connector.Connect(ctx)
}

func Example_tracing() {
	dsn, done := exampleDSN()
	defer done()
	otelsql := new(fakeOtelsql)

	zone, err := databucket.Open(ctx, dsn, databucket.WithConnector(func(c driver.Connector) driver.Connector {
		traced, _ := otelsql.WrapDriver(c.Driver()).(driver.DriverContext).OpenConnector("")
		return traced
	}))

	check(err)
	defer zone.Close()
	fmt.Println(zone.Ping(ctx), otelsql.connections.Load() > 0)
	// Output: <nil> true
}
