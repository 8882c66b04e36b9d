package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/databucket/databucket/internal/admin"
)

// A progress owns standard error. It shows work that takes over a second: on
// a terminal in one line that it rewrites, and elsewhere in a line now and then.
type progress struct {
	mu    sync.Mutex
	timer *time.Timer // nil while no work is shown
	width int         // of our line on the terminal, or 0
}

// start replaces the work that is shown. status may be nil.
func (p *progress) start(what string, status func() string) {
	p.stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	began := time.Now()
	var timer *time.Timer
	timer = time.AfterFunc(time.Second, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.timer != timer {
			return
		}
		line := fmt.Sprintf("%s: %s", what, time.Since(began).Round(time.Second))
		if status != nil {
			line += ", " + status()
		}
		p.erase()
		if isTerminal(os.Stderr) {
			p.width = len(line)
			fmt.Fprint(os.Stderr, line)
			timer.Reset(time.Second)
		} else {
			fmt.Fprintln(os.Stderr, line)
			timer.Reset(5 * time.Second)
		}
	})
	p.timer = timer
}

// count is start for work that adds to the counter that it returns.
func (p *progress) count(what, noun string) *atomic.Int64 {
	done := new(atomic.Int64)
	p.start(what, func() string { return count(done.Load(), noun) })
	return done
}

// stages starts work whose stages the callback reports, from one goroutine.
func (p *progress) stages(first string) admin.Progress {
	var stage string
	var done *atomic.Int64
	report := func(doing string, n int64) {
		if doing != stage {
			counter := new(atomic.Int64)
			p.start(doing, func() string { return humanize.Comma(counter.Load()) })
			stage, done = doing, counter
		}
		done.Store(n)
	}
	report(first, 0)
	return report
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	p.erase()
}

// erase uses spaces, because a Windows console shows an escape sequence as text.
func (p *progress) erase() {
	if p.width > 0 {
		fmt.Fprint(os.Stderr, "\r"+strings.Repeat(" ", p.width)+"\r")
		p.width = 0
	}
}

// note prints a warning or an error.
func (p *progress) note(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = escape(strings.ReplaceAll(line, "\t", "  "))
	}
	fmt.Fprintln(os.Stderr, "databucket:", strings.Join(lines, "\n"))
}

func (p *progress) warn(warnings ...string) {
	for _, warning := range warnings {
		p.note("warning: %s", warning)
	}
}
