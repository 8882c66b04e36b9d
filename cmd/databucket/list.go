package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/when"
)

func (a *app) list() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [SCOPE]",
		Short: "List the live buckets of a scope, or of all",
		Long: "List the live buckets of a scope, or of all. On a terminal long values are cut; get gives one in full.\n" +
			"With --csv it is a sheet to edit: import then writes only what you changed.",
		Example: "  databucket list player:Soandso\n  databucket list global --prefix boss_ -o bosses.csv\n" +
			"  databucket list 'client:*' --key tokens --top 10 --living --names\n  databucket list --contains Soandso --json",
		Args:              takes(0, 1),
		Annotations:       withNames,
		ValidArgsFunction: completeScope,
	}
	flags := cmd.Flags()
	var q admin.Query
	flags.StringVar(&q.Prefix, "prefix", "", "only keys that start with this text")
	flags.StringVar(&q.Contains, "contains", "", "only buckets with this text in their key or value, in either case")
	addTextFlag(cmd, &q.Key, "key", "only the rows with this `KEY`, in which a dot does not nest")
	flags.BoolVar(&q.Living, "living", false, "leave out owners that are deleted or gone, by EQEmu's tables")
	top := flags.Int("top", 0, "with --key, only so many of the largest whole numbers")
	output := a.addOutputFlags(cmd)
	a.addPlayerFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("prefix", "key")
	cmd.MarkFlagsMutuallyExclusive("contains", "top")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.Changed("top") && (q.Key == "" || *top < 1) {
			return errors.New("--top needs a number above 0, and --key")
		}
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		q.Target = choosing(t, q.Key).Shown()
		if err := output(func(file *os.File) error { return a.listTo(cmd.Context(), file, q, *top) }); err != nil {
			return err
		}
		a.noteQuestGlobals(cmd.Context(), t)
		return nil
	}
	return cmd
}

func (a *app) listTo(ctx context.Context, file *os.File, q admin.Query, top int) error {
	var out bucketWriter = bucketTable{a, &table{out: file, header: a.named(0, "NAME", "SCOPE", "KEY", "EXPIRES", "VALUE"), values: 1}, a.admin.Now()}
	if a.csv || a.json {
		out = a.newBucketFile(file, true)
	}
	shown := a.progress.count("listing", "bucket")
	err := a.eachListed(ctx, q, top, func(b databucket.Bucket) error {
		if shown.Add(1) == 1 && isTerminal(file) {
			a.progress.stop() // it would write over the rows
		}
		name, err := a.nameOf(ctx, b.Scope)
		if err != nil {
			return err
		}
		return out.Write(b, name)
	})
	a.progress.stop()
	if nested := (key{text: q.Key}); err == nil && shown.Load() == 0 && nested.nested() {
		a.progress.note("no buckets; --key names a whole row, so for a nested path give --key %q", nested.row())
	} else if err == nil && shown.Load() == 0 && !a.json {
		a.progress.note("no buckets")
	}
	return errors.Join(err, out.Flush())
}

func (a *app) eachListed(ctx context.Context, q admin.Query, top int, show func(databucket.Bucket) error) error {
	if top > 0 {
		best, err := a.admin.Top(ctx, q, top)
		for i := 0; err == nil && i < len(best); i++ {
			err = show(best[i])
		}
		return err
	}
	for b, err := range a.admin.Buckets(ctx, q, func(why string) { a.progress.note("not listed: %s", why) }) {
		if err == nil {
			err = show(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type bucketTable struct {
	app   *app
	table *table
	now   time.Time
}

func (t bucketTable) Write(b databucket.Bucket, name string) error {
	return t.table.row(t.app.named(0, name, b.Scope.String(), b.Key, when.HumanExpiry(b.Expires, t.now), b.Value)...)
}

func (t bucketTable) Flush() error { return t.table.flush() }
