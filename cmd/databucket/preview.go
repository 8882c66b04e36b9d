package main

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

// A preview prints what a restore or an undo would do, and then what to know about its owners.
type preview struct {
	app     *app
	target  admin.Target
	table   *table
	seen    *atomic.Int64
	warner  *admin.Warner
	changes admin.Sample
	globals []string // the keys that a player's patterns matched
}

func (a *app) newPreview(t admin.Target) *preview {
	return &preview{
		app: a, target: t, warner: a.admin.NewWarner(), seen: a.progress.count("comparing", "change"),
		table: &table{header: a.named(1, "NAME", "ACTION", "SCOPE", "KEY", "NOW", "THEN"), values: 2},
	}
}

// willWrite notes that a bucket gets back the state that it had at a time.
func (p *preview) willWrite(ctx context.Context, scope databucket.Scope, key string, then history.State, from time.Time) {
	if !then.Exists {
		from = time.Time{}
	}
	p.changes.Add(key)
	p.warner.AddFrom(ctx, scope, from)
	if p.target.Player != nil && scope == databucket.Global() && !slices.Contains(p.globals, key) {
		p.globals = append(p.globals, key)
	}
}

func (p *preview) show(ctx context.Context, action string, scope databucket.Scope, now, then history.State, c change) error {
	// A table holds its first rows back, and so long the progress line is in nobody's way.
	if p.seen.Add(1); (p.app.json || p.table.held > tableBlock/2) && isTerminal(os.Stdout) {
		p.app.progress.stop()
	}
	return p.app.printChange(ctx, p.table, scope, now, then, c, action)
}

func (p *preview) end(ctx context.Context) error {
	p.app.progress.stop()
	err := p.table.flush()
	p.app.listGlobalKeys(p.globals)
	p.app.progress.warn(p.warner.Warnings(ctx)...)
	return err
}
