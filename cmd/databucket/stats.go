package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jmoiron/sqlx"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/owners"
)

// expiredSQL matches the rows that have expired by this machine's clock, as a store's reads do.
func expiredSQL() string {
	return fmt.Sprintf("(COALESCE(expires, 0) BETWEEN 1 AND %d)", time.Now().Unix()-1)
}

// twoOwnersSQL matches the rows of a current table that no scope names.
const twoOwnersSQL = "((COALESCE(account_id, 0) <> 0) + (character_id <> 0) + (npc_id <> 0) + (bot_id <> 0) + (zone_id <> 0) > 1 OR instance_id <> 0 AND zone_id = 0)"

// A statsRow is about one kind, one key of a kind, or one owner.
type statsRow struct {
	owners.Row `json:"-"`

	Kind     string  `json:"kind,omitempty"`
	Key      *string `json:"key,omitempty"`
	Owner    string  `json:"scope,omitempty"`
	Name     string  `json:"name,omitempty"`
	Owners   *int64  `json:"owners,omitempty"`
	Live     int64   `json:"live"`
	Expiring int64   `json:"expiring"`
	Expired  int64   `json:"expired"`
	Bytes    int64   `json:"bytes"`
}

// countColumns sum up groups of countedRows.
const countColumns = `SUM(NOT over_) AS live, SUM(NOT over_ AND COALESCE(expires, 0) > 0) AS expiring, SUM(over_) AS expired, SUM(size) AS bytes`

func countedRows() string {
	return " FROM (SELECT " + owners.Columns + ", `key`, expires, " + expiredSQL() + ` AS over_, COALESCE(LENGTH(value), 0) AS size,
		CASE WHEN account_id IS NULL OR ` + twoOwnersSQL + ` THEN 'none' WHEN account_id THEN 'account' WHEN character_id THEN 'client'
		WHEN npc_id THEN 'npc' WHEN bot_id THEN 'bot' WHEN zone_id THEN 'zone' ELSE 'global' END AS kind FROM data_buckets) AS buckets`
}

var statsQueries = map[string]struct{ columns, groups string }{
	"kind":  {"kind, COUNT(DISTINCT COALESCE(account_id, 0), character_id, npc_id, bot_id, zone_id, instance_id) AS owners", "kind ORDER BY kind"},
	"key":   {"kind, COALESCE(`key`, '') AS `key`, COUNT(*) AS owners", "kind, buckets.`key` ORDER BY COUNT(*) DESC, 1, 2"},
	"owner": {owners.Columns, owners.Columns + " ORDER BY COUNT(*) DESC, " + owners.Columns},
}

func (a *app) stats() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stats",
		Short:   "Count the rows of each kind of scope, each key or each owner",
		Example: "  databucket stats\n  databucket stats --by owner --names | head",
		Args:    takes(0, 0),
	}
	by := cmd.Flags().String("by", "kind", "kind, or with the most rows first: key or owner")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		query, ok := statsQueries[strings.ToLower(*by)]
		if !ok {
			return fmt.Errorf("--by takes kind, key or owner, not %q", *by)
		}
		if err := a.connect(cmd); err != nil {
			return err
		}
		a.progress.start("counting", nil)
		rows, err := a.db.QueryxContext(cmd.Context(), "SELECT "+query.columns+", "+countColumns+countedRows()+" GROUP BY "+query.groups)
		a.progress.stop()
		if err != nil {
			return err
		}
		defer rows.Close()
		return a.printStats(cmd.Context(), strings.ToLower(*by), rows)
	}
	return cmd
}

func (a *app) printStats(ctx context.Context, by string, rows *sqlx.Rows) error {
	first := map[string][]string{"kind": {"KIND", "OWNERS"}, "key": {"KIND", "KEY", "OWNERS"}, "owner": a.named(0, "NAME", "SCOPE")}[by]
	t, total := &table{header: append(first, "LIVE", "EXPIRING", "EXPIRED", "VALUES")}, statsRow{Kind: "total", Owners: new(int64)}
	show := func(r statsRow) error {
		if a.json {
			return writeJSON(os.Stdout, r)
		}
		var cells []string
		switch by {
		case "kind":
			cells = []string{r.Kind, humanize.Comma(*r.Owners)}
		case "key":
			cells = []string{r.Kind, *r.Key, humanize.Comma(*r.Owners)}
		default:
			cells = a.named(0, r.Name, r.Owner)
		}
		return t.row(append(cells, humanize.Comma(r.Live), humanize.Comma(r.Expiring), humanize.Comma(r.Expired), humanize.Bytes(uint64(r.Bytes)))...)
	}
	for rows.Next() {
		var r statsRow
		err := rows.StructScan(&r)
		if err == nil && by == "owner" {
			r.Owner = r.Scope().String()
			r.Name, err = a.nameOf(ctx, r.Scope())
		} else if err == nil {
			*total.Owners += *r.Owners
		}
		if err != nil {
			return err
		}
		total.Live, total.Expiring, total.Expired, total.Bytes = total.Live+r.Live, total.Expiring+r.Expiring, total.Expired+r.Expired, total.Bytes+r.Bytes
		if err := show(r); err != nil {
			return err
		}
	}
	err := rows.Err()
	if err == nil && by == "kind" {
		err = show(total)
	}
	return errors.Join(err, t.flush())
}
