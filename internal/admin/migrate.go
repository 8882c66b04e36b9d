package admin

import (
	"context"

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
	return a.patiently(ctx, func(pool *sqlconn.Pool) error { return migrations.Up(ctx, pool.DB()) })
}
