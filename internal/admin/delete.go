package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A Deletion chooses the buckets to delete. With no key and no prefix it has all of its target.
type Deletion struct {
	Target   Target
	Key      string
	Nested   bool // the dots in Key are a path
	Prefix   string
	Instance uint16 // in place of all those
	Force    bool   // also deletes a bucket that changes after the preview
}

// String says which buckets they are, as in `of client:* with the prefix "a"`.
func (d Deletion) String() string {
	switch {
	case d.Instance != 0:
		return fmt.Sprint("of instance ", d.Instance)
	case d.Prefix != "":
		return fmt.Sprintf("of %s with the prefix %q", d.Target, d.Prefix)
	}
	return "of " + d.Target.String()
}

// PlanDelete plans a deletion. If no bucket matches, it is [ErrAbsent].
func (a *Admin) PlanDelete(ctx context.Context, d Deletion, progress Progress) (*Plan, error) {
	return a.plan(ctx, d.Target, func(p *planner) error {
		odd, err := p.addDeletion(ctx, d, progress)
		if err != nil {
			return err
		}
		if d.Instance == 0 {
			p.oddStay += odd
		} else {
			// The id will be used again, so not even a row with two owners may stay.
			p.Deletes.N += odd
			p.run = func(run *application, ctx context.Context) error {
				if err := run.writeSteps(ctx); err != nil {
					return err
				}
				return run.deleteWith(ctx, func(store *databucket.Store) (int64, error) { return store.DeleteInstance(ctx, d.Instance) })
			}
		}
		if d.Key == "" {
			if p.Unchosen, err = a.Unchosen(ctx, Query{Target: d.Target, Prefix: d.Prefix}); err != nil {
				return err
			}
		}
		switch _, path := splitPath(d.Key); {
		case p.Deletes.N > 0:
			return nil
		case d.Nested && path != "":
			return fmt.Errorf("%w: %s %q; for rows with that very key, give --literal", ErrAbsent, d.Target, d.Key)
		case d.Key != "":
			return fmt.Errorf("%w: %s %q", ErrAbsent, d.Target, d.Key)
		}
		return fmt.Errorf("%w %s", ErrAbsent, d)
	})
}

// addDeletion returns how many rows it passed over, because no scope and key can name them.
func (p *planner) addDeletion(ctx context.Context, d Deletion, progress Progress) (odd int64, err error) {
	q, path := Query{Target: d.Target, Key: d.Key, Prefix: d.Prefix, instance: d.Instance, expiredToo: true}, ""
	columns := []string{"`key`"}
	if d.Nested {
		if q.Key, path = splitPath(d.Key); path != "" {
			columns = append(columns, "value") // the rest of it is written back
		}
	}
	if q.Key == "" && d.Key != "" {
		return 0, fmt.Errorf("%q: %w: there is nothing before its dot", d.Key, databucket.ErrInvalidKey)
	}
	if err := p.admin.checkCharset(ctx, q, columns...); err != nil {
		return 0, err
	}
	for b, err := range p.admin.Buckets(ctx, q, func(string) { odd++ }) {
		if err != nil {
			return 0, err
		}
		s := p.admin.deleting(b, d.Force)
		if path != "" {
			row := draftOf(s.Now)
			s.Path, s.Now = path, stateAt(&row, path)
		}
		if path == "" || s.Now.Exists {
			if err := p.add(ctx, s); err != nil {
				return 0, err
			}
		}
		progress.report("counting", p.Deletes.N)
	}
	return odd, nil
}

// PlanOrphans plans to delete the buckets of the characters, bots and accounts
// that have no row in EQEmu's tables. A character whose deletion can be undone
// still has its row.
func (a *Admin) PlanOrphans(ctx context.Context, progress Progress) (*Plan, error) {
	return a.plan(ctx, Target{}, func(p *planner) error {
		p.recheck = a.spareReturnedOwners
		for _, kind := range namedKinds {
			d := directories[kind]
			some, err := d.owners(ctx, a.db, "TRUE LIMIT 1")
			if err != nil && !cannotRead(err) {
				return err
			}
			if len(some) == 0 { // as it would be in the wrong database, or halfway through a restore
				p.warn("%s is missing or empty, so no %s counts as gone", d.table, kind)
				continue
			}
			gone, err := sqlconn.Select[owners.Row](ctx, a.db, fmt.Sprintf("SELECT DISTINCT %s FROM data_buckets WHERE %s AND NOT %s AND NOT EXISTS (SELECT 1 FROM %s AS d WHERE d.%s = data_buckets.%s) ORDER BY %[1]s",
				owners.Columns, owners.Selection{Kind: kind}.Where(), isExpired, d.table, d.id, core.Kind(kind).Column()))
			if err != nil {
				return err
			}
			for _, row := range gone {
				p.Owners++
				odd, err := p.addDeletion(ctx, Deletion{Target: One(row.Scope()), Force: true}, progress)
				if p.oddStay += odd; err != nil {
					return err
				}
			}
		}
		if len(p.Warnings) == len(namedKinds) && p.Owners == 0 {
			return errors.New("--orphans needs EQEmu's tables of characters, bots or accounts")
		}
		return nil
	})
}

// spareReturnedOwners looks again, because the question may have been open for long.
func (a *Admin) spareReturnedOwners(ctx context.Context, steps []step) error {
	scopes := make([]databucket.Scope, len(steps))
	for i, s := range steps {
		scopes[i] = s.Scope.Scope
	}
	found, err := a.lookUp(ctx, scopes...)
	for i, scope := range scopes {
		if o, known := found[scope]; !known || o != nil {
			steps[i].Left = ownerIsBack
		}
	}
	return err
}

// PlanPurge plans to delete the rows that have expired. No zone can read them, so
// it lists no change, and counts them only if it is asked to.
func (a *Admin) PlanPurge(ctx context.Context, count bool) (*Plan, error) {
	return a.plan(ctx, Target{}, func(p *planner) (err error) {
		p.run = func(run *application, ctx context.Context) error {
			return run.deleteWith(ctx, func(store *databucket.Store) (int64, error) { return store.Purge(ctx) })
		}
		if !count {
			return nil
		}
		return a.patiently(ctx, func(pool *sqlconn.Pool) error {
			p.Deletes.N, err = number(ctx, pool.NewClient(), "SELECT COUNT(*) FROM data_buckets WHERE expires BETWEEN 1 AND UNIX_TIMESTAMP() - 1")
			return err
		})
	})
}

// number runs a query that gives one.
func number(ctx context.Context, db *sqlconn.Client, query string, args ...any) (int64, error) {
	rows, err := sqlconn.Select[int64](ctx, db, query, args...)
	if err != nil {
		return 0, err
	}
	return rows[0], nil
}
