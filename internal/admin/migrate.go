package admin

import (
	"context"
	"fmt"

	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/migrations"
)

// PlanMigration says what [Admin.Migrate] would do.
func (a *Admin) PlanMigration(ctx context.Context) (plan migrations.Plan, err error) {
	err = a.patiently(ctx, func(pool *sqlconn.Pool) error {
		plan, err = migrations.Inspect(ctx, pool.DB())
		return err
	})
	return plan, err
}

// Migrate creates the table, or brings it up to date.
func (a *Admin) Migrate(ctx context.Context) error {
	err := a.patiently(ctx, func(pool *sqlconn.Pool) error { return migrations.Up(ctx, pool.DB()) })
	if sqlconn.ServerError(err, sqlconn.TableDenied) {
		return fmt.Errorf("%w; %s", err, migrationGrants)
	}
	return err
}

// migrationGrants lists them all, because the server names only the first that is missing.
const migrationGrants = "an account with grants on single tables needs SELECT, INSERT, UPDATE, CREATE, ALTER on data_buckets; " +
	"SELECT, INSERT, DELETE, CREATE, DROP on databucket_version, databucket_holds, databucket_receipts and databucket_upgrade_from_2018; " +
	"SELECT, INSERT, CREATE on databucket_locks; SELECT, INSERT, CREATE, ALTER, DROP on databucket_locks_new; " +
	"and on a cluster SELECT, INSERT, UPDATE, CREATE on databucket_migration_lock"
