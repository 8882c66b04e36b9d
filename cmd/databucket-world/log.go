package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
)

// A scriptLog is a text log that keeps count of scripts' errors, and writes each
// one's traceback as lines of its own.
type scriptLog struct {
	slog.Handler
	out io.Writer

	mu     sync.Mutex
	errors int
}

func newScriptLog(out io.Writer) *scriptLog {
	return &scriptLog{out: out, Handler: slog.NewTextHandler(out, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == "traceback" {
				return slog.Attr{}
			}
			return a
		},
	})}
}

func (l *scriptLog) Handle(ctx context.Context, r slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.Handler.Handle(ctx, r)
	if failure, ok := scriptErrorOf(r); ok {
		l.errors++
		if failure.traceback != "" && err == nil {
			_, err = fmt.Fprintln(l.out, indent(failure.traceback))
		}
	}
	return err
}

func (l *scriptLog) errorCount() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.errors
}

// A scriptError is a failure of a script or of a test.
type scriptError struct{ at, message, traceback string }

func scriptErrorOf(r slog.Record) (e scriptError, ok bool) {
	fields := map[string]*string{"at": &e.at, "error": &e.message, "traceback": &e.traceback}
	for a := range r.Attrs {
		if field := fields[a.Key]; field != nil {
			*field = a.Value.String()
		}
	}
	return e, r.Message == "multistate: script error"
}

// summary begins with the file and line, which not every message has.
func (e scriptError) summary() string {
	if e.at == "" || strings.HasPrefix(e.message, e.at+":") {
		return e.message
	}
	return e.at + ": " + e.message
}

func (e scriptError) Error() string { return strings.TrimSpace(e.summary() + "\n" + e.traceback) }

func indent(text string) string { return "    " + strings.ReplaceAll(text, "\n", "\n    ") }
