package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jmoiron/sqlx"
	"github.com/spf13/cobra"
)

// expiredSQL matches the rows that have expired by this machine's clock, as a store's reads do.
func expiredSQL() string {
	return fmt.Sprintf("(COALESCE(expires, 0) BETWEEN 1 AND %d)", time.Now().Unix()-1)
}

// twoOwnersSQL matches the rows of a current table that no scope names.
const twoOwnersSQL = "((COALESCE(account_id, 0) <> 0) + (character_id <> 0) + (npc_id <> 0) + (bot_id <> 0) + (zone_id <> 0) > 1 OR instance_id <> 0 AND zone_id = 0)"

type kindStats struct {
	Kind     string `json:"kind"`
	Owners   int64  `json:"owners"`
	Live     int64  `json:"live"`
	Expiring int64  `json:"expiring"`
	Expired  int64  `json:"expired"`
	Bytes    int64  `json:"bytes"`
}

func (a *app) stats() *cobra.Command {
	return &cobra.Command{
		Use:     "stats",
		Short:   "Count the rows of each kind of scope",
		Example: "  databucket stats",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(cmd); err != nil {
				return err
			}
			a.progress.start("counting", nil)
			var kinds []kindStats
			err := sqlx.NewDb(a.db, "mysql").SelectContext(cmd.Context(), &kinds, `SELECT
				CASE WHEN account_id IS NULL OR `+twoOwnersSQL+` THEN 'none' WHEN account_id THEN 'account' WHEN character_id THEN 'client'
					WHEN npc_id THEN 'npc' WHEN bot_id THEN 'bot' WHEN zone_id THEN 'zone' ELSE 'global' END AS kind,
				COUNT(DISTINCT COALESCE(account_id, 0), character_id, npc_id, bot_id, zone_id, instance_id) AS owners,
				SUM(NOT over_) AS live, SUM(NOT over_ AND COALESCE(expires, 0) > 0) AS expiring, SUM(over_) AS expired, SUM(size) AS bytes
				FROM (SELECT account_id, character_id, npc_id, bot_id, zone_id, instance_id, expires, `+expiredSQL()+` AS over_,
					COALESCE(LENGTH(value), 0) AS size FROM data_buckets) AS buckets GROUP BY kind ORDER BY kind`)
			if a.progress.stop(); err != nil {
				return err
			}
			total := kindStats{Kind: "total"}
			for _, k := range kinds {
				total = kindStats{total.Kind, total.Owners + k.Owners, total.Live + k.Live, total.Expiring + k.Expiring, total.Expired + k.Expired, total.Bytes + k.Bytes}
			}
			t := newTable(os.Stdout)
			if !a.json {
				err = t.row("KIND", "OWNERS", "LIVE", "EXPIRING", "EXPIRED", "VALUES")
			}
			for _, k := range append(kinds, total) {
				if a.json {
					err = errors.Join(err, writeJSON(os.Stdout, k))
				} else {
					err = errors.Join(err, t.row(k.Kind, humanize.Comma(k.Owners), humanize.Comma(k.Live), humanize.Comma(k.Expiring), humanize.Comma(k.Expired), humanize.Bytes(uint64(k.Bytes))))
				}
			}
			return errors.Join(err, t.Flush())
		},
	}
}
