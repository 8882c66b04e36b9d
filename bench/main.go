// Command bench times each path of databucket beside its peers, on a throwaway
// server, and prints one table of ratios. Run it in this folder.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
)

var groups = []struct {
	name string
	run  func(*bench)
}{
	{"lua", (*bench).lua}, // first, while the heap is small and garbage costs most
	{"scripts", (*bench).scripts},
	{"cache", (*bench).cachedReads},
	{"cores", (*bench).allCores},
	{"sql", (*bench).statements},
	{"queue", (*bench).queue},
	{"distance", (*bench).distance},
	{"owners", (*bench).owners},
	{"history", (*bench).history},
	{"page", (*bench).page},
	{"memory", (*bench).memory},
}

func main() {
	only := flag.String("only", "", "run only these groups: lua, scripts, cache, cores, sql, queue, distance, owners, history, page, memory")
	chart := flag.String("chart", "", "also draw the results into this SVG file")
	rounds := flag.Int("rounds", 300, "samples of each contender")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *only, *chart, *rounds)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, only, chart string, rounds int) (err error) {
	b := &bench{ctx: ctx, rounds: rounds}
	defer func() {
		if r := recover(); r != nil {
			failed, ok := r.(failure)
			if !ok {
				panic(r)
			}
			err = failed.error
		}
		for i := len(b.cleanups) - 1; i >= 0; i-- {
			err = errors.Join(err, b.cleanups[i]())
		}
	}()
	b.startServer()
	if only != "distance" { // which has small tables of its own
		b.fillTables()
	}
	for _, g := range groups {
		if only == "" || strings.Contains(only, g.name) {
			fmt.Fprintln(os.Stderr, "bench: timing", g.name)
			g.run(b)
		}
	}
	fmt.Printf("%s, %s/%s, %d cores, server %s, %d rounds\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.version, rounds)
	printTable(b.results)
	if chart != "" {
		return drawChart(b.results, chart)
	}
	return nil
}

// A failure ends the run. Returning errors would clutter every timed loop.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func expect(ok bool, what string) {
	if !ok {
		check(errors.New("wrong result: " + what))
	}
}
