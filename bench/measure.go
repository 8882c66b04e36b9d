package main

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// sampleTime is short, so that a slow spell of the machine hits all contenders alike.
const sampleTime = 2 * time.Millisecond

// A contender does its operation n times.
type contender func(n int)

// A timing is benchstat's summary of one contender.
type timing struct {
	seconds float64 // the median, for one operation
	spread  string  // its 95% confidence interval
}

// race times contenders in turn, round after round, in a new order each time.
func (b *bench) race(contenders ...contender) []timing {
	runtime.GC()
	counts := make([]int, len(contenders))
	timed := func(i int) time.Duration {
		check(b.ctx.Err())
		start := time.Now()
		contenders[i](counts[i])
		return time.Since(start)
	}
	for i := range contenders {
		for counts[i] = 1; min(timed(i), timed(i)) < sampleTime; {
			counts[i] *= 2
		}
	}
	var samples strings.Builder
	for range b.rounds {
		for _, i := range rand.Perm(len(contenders)) {
			timed(i) // warms the processor's caches, and wakes the server's thread
			fmt.Fprintf(&samples, "BenchmarkC%d %d %f ns/op\n", i, counts[i], float64(timed(i))/float64(counts[i]))
		}
	}
	return b.benchstat(samples.String(), len(contenders))
}

func (b *bench) benchstat(samples string, n int) []timing {
	dir, err := os.MkdirTemp("", "bench")
	check(err)
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "samples")
	check(os.WriteFile(file, []byte(samples), 0o600))
	out, err := exec.CommandContext(b.ctx, "go", "tool", "benchstat", "-format=csv", file).Output()
	check(err)
	reader := csv.NewReader(strings.NewReader(string(out)))
	reader.FieldsPerRecord = -1
	records, err := reader.ReadAll()
	check(err)
	timings := make([]timing, n)
	for _, record := range records {
		var i int
		if _, err := fmt.Sscanf(record[0], "C%d", &i); err == nil {
			timings[i].seconds, err = strconv.ParseFloat(record[1], 64)
			check(err)
			timings[i].spread = record[2]
		}
	}
	return timings
}

func (t timing) String() string { return duration(t.seconds) + " ±" + t.spread }

func duration(seconds float64) string {
	switch {
	case seconds < 1e-6:
		return fmt.Sprintf("%.1f ns", seconds*1e9)
	case seconds < 1e-2:
		return fmt.Sprintf("%.0f µs", seconds*1e6)
	}
	return fmt.Sprintf("%.1f ms", seconds*1e3)
}
