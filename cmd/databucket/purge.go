package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

func (a *app) purge() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge",
		Short: "Delete expired rows, or the buckets of owners that are gone",
		Long: "Delete expired rows, in small steps that are safe beside running zones.\n" +
			"No live bucket is touched, so it asks nothing and suits a nightly job.",
		Example: "  databucket purge\n  databucket purge --orphans --dry-run",
		Args:    takes(0, 0),
	}
	orphans := cmd.Flags().Bool("orphans", false, "instead, ask and delete the buckets of characters, bots and accounts that are gone for good")
	a.addDryRun(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		switch err := a.connect(cmd); {
		case err != nil:
			return err
		case *orphans:
			return a.purgeOrphans(ctx)
		case !a.dryRun:
			return a.sweep("expired row", func() (int64, error) { return a.store.Purge(ctx) })
		}
		var n int64
		if err := a.db.GetContext(ctx, &n, "SELECT COUNT(*) FROM data_buckets WHERE expires < UNIX_TIMESTAMP() AND "+expiredSQL()); err != nil {
			return err
		}
		return a.wouldDo("delete "+count(n, "expired row"), map[string]int64{"deleted": n})
	}
	return cmd
}

// orphans returns the owners that have buckets and no row in EQEmu's tables. A
// character whose deletion can be undone still has its row.
func (a *app) orphans(ctx context.Context) (scopes []databucket.Scope, err error) {
	looked := false
	for _, kind := range slices.Sorted(maps.Keys(directories)) {
		d := directories[kind]
		some, err := a.column(ctx, "SELECT "+d.id+" FROM "+d.table+" LIMIT 1")
		if err != nil && !sqlconn.ServerError(err, sqlconn.NoTable) {
			return nil, err
		}
		if len(some) == 0 { // as it would be in the wrong database, or halfway through a restore
			a.progress.note("%s is missing or empty, so no %s counts as gone", d.table, kind)
			continue
		}
		gone, err := a.scopesWhere(ctx, fmt.Sprintf("%s AND NOT EXISTS (SELECT 1 FROM %s AS d WHERE d.%s = data_buckets.%s)", owners.Selection{Kind: kind}.Where(), d.table, d.id, d.owner))
		if err != nil {
			return nil, err
		}
		scopes, looked = append(scopes, gone...), true
	}
	if !looked {
		return nil, errors.New("--orphans needs EQEmu's tables of characters, bots or accounts")
	}
	return scopes, nil
}

func (a *app) purgeOrphans(ctx context.Context) error {
	a.progress.start("looking", nil)
	scopes, err := a.orphans(ctx)
	if err != nil {
		return err
	}
	found, err := a.sampleOf(ctx, scopes, "")
	if err != nil {
		return err
	}
	if found.n == 0 {
		return result(a, "no bucket's owner is gone", map[string]int64{"deleted": 0})
	}
	return a.deleteMany(ctx, found, "of "+count(int64(len(scopes)), "missing owner"), eachOwner(scopes, func(scope databucket.Scope) (int64, error) {
		// The question may have been open for long.
		if names, known, err := a.lookUp(ctx, scope); !known || len(names) > 0 {
			return 0, err
		}
		return a.store.DeletePrefix(ctx, scope, "")
	}))
}
