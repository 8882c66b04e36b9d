// Command fleet runs a whole game server's worth of zones, in several
// processes, on one throwaway database. Clients zone, read and write, and every
// read is checked. It prints what that costs at each number of zones.
//
// With -ticks the zones run a game loop at 20 Hz instead. It then prints what the
// same writes cost when they are made directly, and when sessions queue them.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"time"
)

func main() {
	workIfAsked()
	var p plan
	zones := flag.String("zones", "", "the numbers of zones to compare (default 70,700; with -ticks, 700)")
	flag.IntVar(&p.Clients, "clients", 4200, "clients online")
	flag.IntVar(&p.Buckets, "buckets", 100, "buckets of each client")
	flag.IntVar(&p.Processes, "processes", 7, "processes that share the zones")
	flag.IntVar(&p.Turns, "turns", 20, "turns to play; in each, every client makes 10 calls and 1 in 20 changes zone")
	flag.DurationVar(&p.Quiet, "quiet", 30*time.Second, "how long to watch the refresh alone")
	flag.BoolVar(&p.Ticks, "ticks", false, "run game loops at 20 Hz, and compare direct writes with queued ones")
	flag.DurationVar(&p.Duration, "duration", 40*time.Second, "with -ticks: how long to write in each way")
	flag.Float64Var(&p.Rate, "rate", 0.5, "with -ticks: writes a second by each client")
	flag.DurationVar(&p.Delay, "delay", time.Second, "with -ticks: the Delay of the sessions' queue")
	flag.DurationVar(&p.WatchInterval, "watch", time.Second, "with -ticks: the watch interval")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, p, *zones, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "fleet:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, p plan, zones string, out io.Writer) error {
	if min(p.Clients, p.Buckets, p.Processes, p.Turns) < 1 || p.Quiet <= 0 || p.Ticks && (min(p.Duration, p.Delay, p.WatchInterval) <= 0 || p.Rate <= 0) {
		return errors.New("every number must be positive")
	}
	usual := "70,700"
	if p.Ticks {
		usual = "700"
	}
	var t table
	stale := 0
	for text := range strings.SplitSeq(cmp.Or(zones, usual), ",") {
		var err error
		if p.Zones, err = strconv.Atoi(text); err != nil || p.Zones < 1 {
			return fmt.Errorf("-zones: %q is not a positive number", text)
		}
		err = withWorld(ctx, p, func(w world) error {
			if p.Ticks {
				return w.measureTicks(ctx, p, &t)
			}
			m, err := w.measureTurns(ctx, p)
			if err == nil {
				stale += m.Stale
				t.addColumn(m.figures(p))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, row := range t {
		if _, err := fmt.Fprintln(out, strings.Join(row, " ")); err != nil {
			return err
		}
	}
	if stale > 0 {
		return fmt.Errorf("%d stale reads", stale)
	}
	return nil
}

type table [][]string

// addColumn takes each figure with its name.
func (t *table) addColumn(figures [][2]string) {
	for i, figure := range figures {
		if i == len(*t) {
			*t = append(*t, []string{fmt.Sprintf("%-44s", figure[0])})
		}
		(*t)[i] = append((*t)[i], fmt.Sprintf("%10s", figure[1]))
	}
}
