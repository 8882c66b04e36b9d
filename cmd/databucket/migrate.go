package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/migrations"
)

type migration struct {
	Era      migrations.Era `json:"era"`
	Steps    []string       `json:"steps"`
	Blockers []string       `json:"blockers"`
	Warnings []string       `json:"warnings"`
	Applied  bool           `json:"applied"`
	Blocking string         `json:"blocking,omitempty"`
}

const blocking = "altering the table can block every zone's writes until it ends, which takes minutes on a large one"

func (a *app) migrate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create the table, or bring one of any EQEmu era up to date",
		Long: "Create the table, or bring one of any EQEmu era up to date. Every row is kept.\n" +
			"If rows would collide or not fit, it names them and changes nothing.\nIf it is stopped, run it again. On a terminal it asks before it alters the table.",
		Example: "  databucket migrate --dry-run\n  databucket migrate",
		Args:    takes(0, 0),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only say what would change, and what older zones would then miss")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := a.connect(cmd); err != nil {
			return err
		}
		a.progress.start("inspecting", nil)
		plan, err := a.admin.PlanMigration(cmd.Context())
		if err != nil {
			return err
		}
		// In JSON, an empty list is not null.
		m := migration{Era: plan.Era, Steps: append([]string{}, plan.Steps...),
			Blockers: append([]string{}, plan.Blockers...), Warnings: append([]string{}, plan.Warnings...)}
		if plan.Era != migrations.NoTable && len(plan.Steps) > 0 {
			m.Blocking = blocking
		}
		for _, name := range plan.NewTables {
			m.Steps = append(m.Steps, "create the "+name+" table")
		}
		if plan.LostLockRows > 0 {
			m.Steps = append(m.Steps, "put back the "+count(int64(plan.LostLockRows), "row")+" that databucket_locks has lost")
		}
		m.Applied = !*dryRun && len(m.Blockers) == 0
		if m.Applied {
			if err := a.warnOfMigration(cmd.Context(), m); err != nil {
				return err
			}
			a.progress.start("migrating", nil)
			if err := a.admin.Migrate(cmd.Context()); err != nil {
				return fmt.Errorf("the migration did not finish, and can be run again: %w", err)
			}
		}
		if err := result(a, m.String(), m); err != nil || len(m.Blockers) == 0 {
			return err
		}
		return errors.New("nothing was changed; repair or delete the rows that block the migration")
	}
	return cmd
}

// warnOfMigration comes before the table is altered. Scripts are warned, and not asked.
func (a *app) warnOfMigration(ctx context.Context, m migration) error {
	if m.Blocking == "" {
		return nil
	}
	a.progress.warn(append([]string{m.Blocking}, m.Warnings...)...)
	if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return nil
	}
	return a.confirm(ctx, "alter data_buckets", "changed")
}

func (m migration) String() string {
	lines := []string{"Era found: " + string(m.Era)}
	section := func(title string, items []string) {
		if len(items) > 0 {
			lines = append(lines, title)
		}
		for _, item := range items {
			lines = append(lines, "  "+escape(item))
		}
	}
	section("Steps:", m.Steps)
	section("Older C++ zones:", m.Warnings)
	if m.Blocking != "" && !m.Applied {
		section("While it runs:", []string{m.Blocking})
	}
	section("Blocked by:", m.Blockers)
	switch {
	case len(m.Blockers) > 0:
	case len(m.Steps) == 0:
		lines = append(lines, "The table is up to date.")
	case m.Applied:
		lines = append(lines, "Migrated: the table is now current.")
	default:
		lines = append(lines, "This was a dry run: nothing was changed.")
	}
	return strings.Join(lines, "\n")
}
