// Command zones follows one player and its two bots through two zones, and
// shows what each step costs in queries. Then come a late save that is refused,
// a reconnect, a reward, mail, 1,000 kills and a world event. It fails if a
// value is wrong.
//
// It works in a scratch database on the server that DATABUCKET_DSN names, or
// else on a throwaway server.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Getenv("DATABUCKET_DSN"), os.Stdout, time.Now, time.Sleep)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "zones:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, server string, out io.Writer, now func() time.Time, sleep func(time.Duration)) (err error) {
	scratch, err := dbserver.NewMigrated(ctx, server)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Drop()) }()

	// A real zone needs none of these options. Here the refresh and the queue's own
	// commits would blur the counts, and the log would only warn that the account is
	// an administrator's.
	store, err := databucket.Open(ctx, scratch.DSN, databucket.WithRefreshInterval(0), databucket.WithLogger(nil), databucket.WithClock(now),
		databucket.WithSessionQueue(databucket.QueueConfig{Delay: time.Hour}))
	if err != nil {
		return err
	}
	defer store.Close()
	fork := store.Fork()
	defer fork.Close()

	story := &story{ctx: ctx, out: out, sleep: sleep}
	story.tell(zone{"qeynos", store, story}, zone{"freeport", fork, story})
	return story.err
}

var (
	player = databucket.Client(42)
	cleric = databucket.Bot(7)
	rogue  = databucket.Bot(8)
	global = databucket.Global()
)

type story struct {
	ctx   context.Context
	out   io.Writer
	sleep func(time.Duration)
	err   error // the first failure, which ends it
}

func (s *story) tell(qeynos, freeport zone) {
	_, s.err = fmt.Fprintf(s.out, "%-9s %-62s %s\n", "ZONE", "STEP", "QUERIES")
	first := qeynos.enter()
	first.set("epic_stage", "1")
	first.get("epic_stage", "1")
	first.get("met_king", absent)
	qeynos.set(cleric, "stance", "healer")
	qeynos.get(rogue, "stance", absent)
	first.leave()

	second := freeport.enter()
	second.get("epic_stage", "1")
	freeport.get(cleric, "stance", "healer")
	second.set("epic_stage", "2")
	second.set("swords", "1")
	freeport.set(rogue, "stance", "sneaky")
	second.leave()

	third := qeynos.enter()
	third.get("epic_stage", "2")
	qeynos.get(rogue, "stance", "sneaky")

	qeynos.get(global, "boss_dead", absent)
	freeport.set(global, "boss_dead", "1")
	qeynos.get(global, "boss_dead", "1")

	third.set("cooldown", "active", databucket.TTL(2*time.Second))
	third.get("cooldown", "active")
	qeynos.step("three seconds pass", func() error {
		s.sleep(3 * time.Second)
		return nil
	})
	third.get("cooldown", absent)
	third.flush()

	// A zone that lags behind cannot bring a sold sword back.
	fourth := freeport.enter()
	fourth.sellSword()
	third.saveLate()
	third.leaveLate()

	// Nor can a dead connection, when the player has come back to the same zone.
	fifth := freeport.enter()
	fourth.saveLate()
	fourth.leaveLate()
	fifth.get("swords", "0")

	fifth.claimReward("is paid", true)
	fifth.claimReward("is not paid again", false)
	fifth.get("gold", "110")

	// Mail is meant for a player that another zone holds.
	qeynos.step("mail to client:42, with Unheld", func() error {
		return qeynos.store.Set(s.ctx, player, "mail", "hello", databucket.Unheld())
	})
	freeport.step("a refresh", func() error { return freeport.store.Refresh(s.ctx) })
	fifth.get("mail", "hello")

	fifth.fight()
	fifth.get("kills", strconv.Itoa(kills))
	fifth.leave()
	qeynos.get(player, "kills", strconv.Itoa(kills))
	freeport.awaitEvent(qeynos)
}
