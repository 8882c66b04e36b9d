package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/bucketfile"
)

func (a *app) export() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [SCOPE]",
		Short: "Write a snapshot of the live buckets, as a backup",
		Long: "Write a snapshot of the live buckets, one JSON object a line, or as CSV. To edit buckets, use `list --csv`.\n" +
			"A row that import could not restore is left out and named on standard error, and the exit status is 2.",
		Example:           "  databucket export -o all.jsonl\n  databucket export player:Soandso -o soandso.csv",
		Args:              takes(0, 1),
		Annotations:       withNames,
		ValidArgsFunction: completeScope,
	}
	output := a.addOutputFlags(cmd)
	a.addPlayerFlags(cmd)
	a.addChosenKeys(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		unchosen, err := a.admin.Unchosen(cmd.Context(), admin.Query{Target: t})
		if err != nil {
			return err
		}
		a.noteUnchosen(unchosen)
		if t.Player != nil {
			a.progress.warn(t.Player.Doubts...)
		}
		var done admin.Exported
		err = output(func(file *os.File) (err error) {
			done, err = a.exportTo(cmd.Context(), file, t)
			return err
		})
		if done.Ownerless > 0 {
			a.progress.note("that owner is also in %s of no scope; see `databucket doctor`", count(done.Ownerless, "row"))
		}
		if err != nil || done.Left == 0 {
			return err
		}
		return fmt.Errorf("exported %s, and left out the %s above; see `databucket doctor`", count(done.Buckets, "bucket"), count(done.Left, "row"))
	}
	return cmd
}

func (a *app) exportTo(ctx context.Context, file *os.File, t admin.Target) (admin.Exported, error) {
	seen := a.progress.count("exporting", "bucket")
	if isTerminal(file) {
		a.progress.stop() // it would write over the lines
	}
	out := a.newBucketFile(file, false)
	if sheet, isSheet := out.(*bucketfile.Sheet); isSheet { // in which import takes a number for a typed one
		var err error
		if sheet.ByID, err = a.admin.DoubtfulAccounts(ctx); err != nil {
			return admin.Exported{}, err
		}
	}
	done, err := a.admin.Export(ctx, t, func(b databucket.Bucket) error {
		seen.Add(1)
		name, err := a.nameOf(ctx, b.Scope)
		if err != nil {
			return err
		}
		if a.names && t.Player != nil && b.Scope == databucket.Global() {
			name = t.Player.NameFor(b.Key)
		}
		return out.Write(b, name)
	}, func(why string) { a.progress.note("not exported: %s", why) })
	if err = errors.Join(err, out.Flush()); err != nil {
		return done, fmt.Errorf("the export is incomplete: %w", err)
	}
	return done, nil
}

// A bucketWriter writes buckets in one format.
type bucketWriter interface {
	Write(b databucket.Bucket, name string) error
	Flush() error
}

// newBucketFile writes what import reads: CSV, or else JSON.
func (a *app) newBucketFile(w io.Writer, forEditing bool) bucketWriter {
	if a.csv {
		return bucketfile.NewSheet(w, bucketfile.Columns{Name: a.names, Was: forEditing})
	}
	return bucketfile.NewJSONLines(w)
}
