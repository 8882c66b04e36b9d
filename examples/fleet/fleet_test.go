package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) {
	workIfAsked()
	os.Exit(m.Run())
}

func TestSmallFleetReadsNothingStale(t *testing.T) {
	t.Parallel()
	testkit.NeedProgram(t)
	var out strings.Builder
	testkit.Must(t, run(t.Context(), plan{Clients: 40, Buckets: 5, Processes: 2, Turns: 12, Quiet: time.Nanosecond}, "6", &out))
	for _, want := range []string{`stale reads +0\n`, `connections +[1-9]\d*\n`, `operations +5\d\d\d\n`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}

func TestSmallFleetTicksAndStoresEveryWrite(t *testing.T) {
	t.Parallel()
	testkit.NeedProgram(t)
	var out strings.Builder
	testkit.Must(t, run(t.Context(), plan{
		Clients: 40, Buckets: 5, Processes: 2, Turns: 1, Quiet: time.Nanosecond,
		Ticks: true, Rate: 10, Duration: 500 * time.Millisecond, Delay: 50 * time.Millisecond, WatchInterval: 20 * time.Millisecond,
	}, "6", &out))
	for _, want := range []string{`direct +queued\n`, `writes, all found in the table +200 +200\n`, `against a direct write`, `every zone: slowest +\d+ ms +\d+ ms\n`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}
