package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/databucket/databucket"
)

const overwriteHelp = "replace buckets that exist"

// A writer writes buckets in batches, for import and copy.
type writer struct {
	app       *app
	overwrite bool
	batch     []databucket.Bucket
	size      int
	sample    sample // of a dry run
	done      *atomic.Int64
	counts    struct {
		Written   int64 `json:"written"`
		Unchanged int64 `json:"unchanged"`
		Expired   int64 `json:"expired"`
	}
}

func (a *app) newWriter(doing string, overwrite bool) *writer {
	return &writer{app: a, overwrite: overwrite, done: a.progress.count(doing, "bucket")}
}

func hasExpired(b databucket.Bucket) bool {
	return !b.Expires.IsZero() && b.Expires.Unix() < time.Now().Unix()
}

func sameContent(a, b databucket.Bucket) bool {
	return a.Value == b.Value && a.Expires.Equal(b.Expires)
}

func (w *writer) add(ctx context.Context, b databucket.Bucket) error {
	if hasExpired(b) {
		w.counts.Expired++
		return nil
	}
	// Small batches keep zones from waiting long on their locks.
	w.batch, w.size = append(w.batch, b), w.size+len(b.Value)
	if len(w.batch) < 1000 && w.size < 1<<20 {
		return nil
	}
	return w.flush(ctx)
}

func (w *writer) flush(ctx context.Context) error {
	write := w.app.store.Restore
	if w.app.dryRun {
		write = w.pretend
	}
	written, err := write(ctx, w.batch, w.overwrite)
	if err != nil {
		return err
	}
	w.counts.Written += written
	w.counts.Unchanged += int64(len(w.batch)) - written
	w.done.Add(int64(len(w.batch)))
	w.batch, w.size = w.batch[:0], 0
	return nil
}

// pretend counts what Restore would write.
func (w *writer) pretend(ctx context.Context, batch []databucket.Bucket, overwrite bool) (written int64, err error) {
	for _, b := range batch {
		now, exists, err := w.app.store.Lookup(ctx, b.Scope, b.Key, databucket.Literal())
		if err != nil {
			return 0, err
		}
		if !exists || overwrite && !sameContent(now, b) {
			written++
			w.sample.add(b.Key)
		}
	}
	return written, nil
}

// finish writes the last batch, unless err ended the work, and reports.
func (w *writer) finish(ctx context.Context, err error) error {
	if err == nil {
		err = w.flush(ctx)
	}
	if w.app.dryRun && err == nil {
		return w.app.wouldDo("write "+w.sample.describe(""), map[string]int64{"written": w.counts.Written, "unchanged": w.counts.Unchanged, "expired": w.counts.Expired})
	}
	if w.app.dryRun {
		return err
	}
	text := "wrote " + count(w.counts.Written, "bucket")
	if err != nil {
		return fmt.Errorf("%s and stopped; run it again to finish: %w", text, err)
	}
	if n := humanize.Comma(w.counts.Unchanged); w.counts.Unchanged > 0 && w.overwrite {
		text += "; " + n + " had that value already"
	} else if w.counts.Unchanged > 0 {
		text += "; left alone " + n + " that existed (see --overwrite)"
	}
	if w.counts.Expired > 0 {
		text += "; skipped " + humanize.Comma(w.counts.Expired) + " that had expired"
	}
	return result(w.app, text, w.counts)
}
