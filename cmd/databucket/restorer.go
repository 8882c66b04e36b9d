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

// A restorer writes buckets in batches, for import and copy.
type restorer struct {
	app       *app
	overwrite bool
	batch     []databucket.Bucket
	size      int
	done      *atomic.Int64
	counts    struct {
		Written   int64 `json:"written"`
		Unchanged int64 `json:"unchanged"`
		Expired   int64 `json:"expired"`
	}
}

func (a *app) newRestorer(doing string, overwrite bool) *restorer {
	return &restorer{app: a, overwrite: overwrite, done: a.progress.count(doing, "bucket")}
}

func (r *restorer) add(ctx context.Context, b databucket.Bucket) error {
	if !b.Expires.IsZero() && b.Expires.Unix() < time.Now().Unix() {
		r.counts.Expired++
		return nil
	}
	// Small batches keep zones from waiting long on their locks.
	r.batch, r.size = append(r.batch, b), r.size+len(b.Value)
	if len(r.batch) < 1000 && r.size < 1<<20 {
		return nil
	}
	return r.flush(ctx)
}

func (r *restorer) flush(ctx context.Context) error {
	written, err := r.app.store.Restore(ctx, r.batch, r.overwrite)
	if err != nil {
		return err
	}
	r.counts.Written += written
	r.counts.Unchanged += int64(len(r.batch)) - written
	r.done.Add(int64(len(r.batch)))
	r.batch, r.size = r.batch[:0], 0
	return nil
}

// finish writes the last batch, unless err ended the work, and reports.
func (r *restorer) finish(ctx context.Context, err error) error {
	if err == nil {
		err = r.flush(ctx)
	}
	text := "wrote " + count(r.counts.Written, "bucket")
	if err != nil {
		return fmt.Errorf("%s and stopped; run it again to finish: %w", text, err)
	}
	if n := humanize.Comma(r.counts.Unchanged); r.counts.Unchanged > 0 && r.overwrite {
		text += "; " + n + " had that value already"
	} else if r.counts.Unchanged > 0 {
		text += "; left alone " + n + " that existed (see --overwrite)"
	}
	if r.counts.Expired > 0 {
		text += "; skipped " + humanize.Comma(r.counts.Expired) + " that had expired"
	}
	return result(r.app, text, r.counts)
}
