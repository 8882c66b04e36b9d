package sqlconn

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheClockMovesOnlyAsFarAsItIsProvedWrong(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		var c clock
		for _, step := range []struct {
			name                   string
			ahead, out, back, want time.Duration // the server's lead, the trip's two halves, and our lead afterwards
		}{
			{"the same time", 0, 10 * ms, 10 * ms, 0},
			{"a server that is ahead, and a stalled reply", 5000 * ms, ms, 3000 * ms, 2000 * ms},
			{"a quick reply", 5000 * ms, ms, ms, 4999 * ms},
			{"a stalled reply", 5000 * ms, ms, 9000 * ms, 4999 * ms},
			{"a stalled request", 5000 * ms, 9000 * ms, 2 * ms, 4999 * ms},
			{"drift", 4950 * ms, ms, ms, 4999 * ms},
			{"a server that was set back", -time.Hour, ms, ms, -time.Hour + ms},
		} {
			sent := time.Now()
			time.Sleep(step.out)
			server := time.Now().Add(step.ahead)
			time.Sleep(step.back)
			c.correct(server, sent, time.Now())
			time.Sleep(time.Minute)
			if got := time.Until(c.now()); got != step.want {
				t.Fatalf("after %s, the clock is %v ahead, want %v", step.name, got, step.want)
			}
		}
	})
}
