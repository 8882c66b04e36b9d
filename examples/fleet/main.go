// Command fleet runs a whole game server's worth of zones, in several
// processes, on one throwaway database. Clients zone, read and write, and every
// read is checked. It prints what that costs at each number of zones.
package main

import (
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
	zones := flag.String("zones", "70,700", "the numbers of zones to compare")
	flag.IntVar(&p.Clients, "clients", 4200, "clients online")
	flag.IntVar(&p.Buckets, "buckets", 100, "buckets of each client")
	flag.IntVar(&p.Processes, "processes", 7, "processes that share the zones")
	flag.IntVar(&p.Turns, "turns", 20, "turns to play; in each, every client makes 10 calls and 1 in 20 changes zone")
	flag.DurationVar(&p.Quiet, "quiet", 30*time.Second, "how long to watch the refresh alone")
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
	if min(p.Clients, p.Buckets, p.Processes, p.Turns) < 1 || p.Quiet <= 0 {
		return errors.New("every number must be positive")
	}
	var table [][]string
	stale := 0
	for text := range strings.SplitSeq(zones, ",") {
		var err error
		if p.Zones, err = strconv.Atoi(text); err != nil || p.Zones < 1 {
			return fmt.Errorf("-zones: %q is not a positive number", text)
		}
		m, err := measure(ctx, p)
		if err != nil {
			return err
		}
		stale += m.Stale
		for i, figure := range m.figures(p) {
			if i == len(table) {
				table = append(table, []string{fmt.Sprintf("%-44s", figure[0])})
			}
			table[i] = append(table[i], fmt.Sprintf("%10s", figure[1]))
		}
	}
	for _, row := range table {
		if _, err := fmt.Fprintln(out, strings.Join(row, " ")); err != nil {
			return err
		}
	}
	if stale > 0 {
		return fmt.Errorf("%d stale reads", stale)
	}
	return nil
}
