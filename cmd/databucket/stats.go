package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/bucketfile"
)

// A statsRow is an admin.Total in JSON.
type statsRow struct {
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

func (a *app) stats() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "stats",
		Short:       "Count the rows of each kind of scope, each key or each owner",
		Example:     "  databucket stats\n  databucket stats --by key --group --top 20\n  databucket stats --by owner --names --top 10",
		Args:        takes(0, 0),
		Annotations: withNames,
	}
	name := cmd.Flags().String("by", "kind", "kind, or with the most rows first: key or owner")
	group := cmd.Flags().Bool("group", false, "with --by key, count keys that differ only in their numbers as one, with # for each number")
	top := cmd.Flags().Int("top", 0, "with --by key or --by owner, only so many lines")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		by, ok := map[string]admin.Grouping{"kind": admin.ByKind, "key": admin.ByKey, "owner": admin.ByOwner}[strings.ToLower(*name)]
		switch {
		case !ok:
			return fmt.Errorf("--by takes kind, key or owner, not %q", *name)
		case *group && by != admin.ByKey:
			return errors.New("--group needs --by key")
		case a.names && by != admin.ByOwner:
			return errors.New("--names needs --by owner")
		case cmd.Flags().Changed("top") && (*top < 1 || by == admin.ByKind):
			return errors.New("--top needs a number above 0, and --by key or --by owner")
		case *group:
			by = admin.ByKeyShape
		}
		if err := a.connect(cmd); err != nil {
			return err
		}
		return a.printStats(cmd.Context(), by, *top)
	}
	return cmd
}

func (a *app) printStats(ctx context.Context, by admin.Grouping, top int) error {
	first := []string{"KIND", "KEY", "OWNERS"}
	switch by {
	case admin.ByKind:
		first = []string{"KIND", "OWNERS"}
	case admin.ByOwner:
		first = a.named(0, "NAME", "SCOPE")
	}
	out, sum := &table{header: append(first, "LIVE", "EXPIRING", "EXPIRED", "VALUES")}, admin.Total{Kind: "total"}
	show := func(t admin.Total) (err error) {
		r := statsRow{Kind: t.Kind, Owners: &t.Owners, Live: t.Live, Expiring: t.Expiring, Expired: t.Expired, Bytes: t.Bytes}
		cells := []string{t.Kind, humanize.Comma(t.Owners)}
		switch by {
		case admin.ByKey, admin.ByKeyShape:
			r.Key, cells = &t.Key, []string{t.Kind, t.Key, humanize.Comma(t.Owners)}
		case admin.ByOwner:
			if r.Name, err = a.nameOf(ctx, t.Scope); err != nil {
				return err
			}
			r.Owner, r.Owners, cells = t.Scope.String(), nil, a.named(0, r.Name, t.Scope.String())
		}
		if a.json {
			return bucketfile.WriteJSON(os.Stdout, r)
		}
		return out.row(append(cells, humanize.Comma(t.Live), humanize.Comma(t.Expiring), humanize.Comma(t.Expired), humanize.Bytes(uint64(t.Bytes)))...)
	}
	a.progress.start("counting", nil)
	err := a.admin.Stats(ctx, by, top, func(t admin.Total) error {
		a.progress.stop()
		sum.Owners, sum.Live, sum.Expiring = sum.Owners+t.Owners, sum.Live+t.Live, sum.Expiring+t.Expiring
		sum.Expired, sum.Bytes = sum.Expired+t.Expired, sum.Bytes+t.Bytes
		return show(t)
	})
	a.progress.stop()
	if err == nil && by == admin.ByKind {
		err = show(sum)
	}
	return errors.Join(err, out.flush())
}
