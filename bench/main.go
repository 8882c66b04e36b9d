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
	"slices"
	"strings"
	"time"
)

type group struct {
	name string
	run  func(*bench)
}

var groups = []group{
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
	only := flag.String("only", "", "run only these groups, with commas between them: "+groupNames())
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

func groupNames() string {
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	return strings.Join(names, ", ")
}

// chooseGroups keeps their usual order.
func chooseGroups(only string) ([]group, error) {
	if only == "" {
		return groups, nil
	}
	names := strings.Split(strings.ReplaceAll(only, " ", ""), ",")
	for _, name := range names {
		if !slices.ContainsFunc(groups, func(g group) bool { return g.name == name }) {
			return nil, fmt.Errorf("there is no group %q; choose from %s", name, groupNames())
		}
	}
	return slices.DeleteFunc(slices.Clone(groups), func(g group) bool { return !slices.Contains(names, g.name) }), nil
}

func run(ctx context.Context, only, chart string, rounds int) (err error) {
	chosen, err := chooseGroups(only)
	if err != nil {
		return err
	}
	if rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	b := &bench{ctx: ctx, rounds: rounds}
	defer func() {
		if r := recover(); r != nil {
			failed, ok := r.(failure)
			if !ok {
				panic(r)
			}
			err = failed.error
			if len(b.results) > 0 {
				printTable(b.results) // they took minutes, and are still good
			}
		}
		for i := len(b.cleanups) - 1; i >= 0; i-- {
			err = errors.Join(err, b.cleanups[i]())
		}
	}()
	b.startServer()
	for _, g := range chosen {
		began := time.Now()
		g.run(b)
		fmt.Fprintf(os.Stderr, "bench: %s took %s\n", g.name, time.Since(began).Round(time.Second))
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
