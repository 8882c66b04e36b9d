package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/owners"
)

func (a *app) export() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [SCOPE]",
		Short: "Write a snapshot of the live buckets, one JSON object a line",
		Long: "Write a snapshot of the live buckets, one JSON object a line.\n" +
			"A row that import could not restore is named on standard error, and the exit status is 2.",
		Example:           "  databucket export -o all.jsonl\n  databucket export client:42 > one.jsonl",
		Args:              takes(0, 1),
		ValidArgsFunction: completeScope,
	}
	path := cmd.Flags().StringP("output", "o", "-", "write this file whole, or else not at all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.connectSelection(cmd, args)
		if err != nil {
			return err
		}
		if *path == "-" {
			return a.exportTo(cmd.Context(), os.Stdout, s)
		}
		if err := writeWhole(*path, func(file *os.File) error { return a.exportTo(cmd.Context(), file, s) }); err != nil {
			return fmt.Errorf("%q was not written: %w", *path, err)
		}
		return nil
	}
	return cmd
}

// writeWhole writes under another name, so that path never has half a file.
func writeWhole(path string, write func(*os.File) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); path == "" || err == nil && !info.Mode().IsRegular() {
		return errors.New("it is no plain file")
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".incomplete-")
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

func (a *app) exportTo(ctx context.Context, file *os.File, s owners.Selection) (err error) {
	done := a.progress.count("exporting", "bucket")
	if err := a.checkCharset(ctx); err != nil {
		return err
	}
	if isTerminal(file) {
		a.progress.stop() // it would write over the lines
	}
	out := bufio.NewWriterSize(file, 1<<16)
	var left, ownerless int64
	// List would be quicker for one scope, but it is no snapshot.
	for b, rowErr := range a.store.All(ctx) {
		if rowErr != nil && !isOddRow(rowErr) {
			err = rowErr
			break
		}
		if !s.Has(b.Scope) {
			if b.Scope.Kind() == 0 {
				ownerless++
			}
			continue
		}
		if rowErr == nil {
			rowErr = a.store.Check(b)
		}
		if rowErr != nil {
			left++
			a.progress.note("not exported: %s", strings.TrimPrefix(oddRow(rowErr), "databucket: check "))
			continue
		}
		if err = writeRecord(out, b, ""); err != nil {
			break
		}
		done.Add(1)
	}
	if flushErr := out.Flush(); err == nil {
		err = flushErr
	}
	if ownerless > 0 {
		a.progress.note("the table also has %s of no scope; see `databucket doctor`", count(ownerless, "row"))
	}
	switch {
	case err != nil:
		return fmt.Errorf("the export is incomplete: %w", err)
	case left > 0 && file != os.Stdout:
		return fmt.Errorf("it would lack the %s above; see `databucket doctor`, or export the rest without -o", count(left, "row"))
	case left > 0:
		return fmt.Errorf("exported %s, and left out the %s above; see `databucket doctor`", count(done.Load(), "bucket"), count(left, "row"))
	}
	return nil
}

// checkCharset refuses a connection, such as one with charset=latin1, over
// which the server would send question marks for some of the stored text.
func (c *connection) checkCharset(ctx context.Context) error {
	charset, err := c.column(ctx, "SELECT @@character_set_results")
	if err != nil || charset[0] == "utf8mb4" {
		return err
	}
	changes := func(column string) string {
		return fmt.Sprintf("CAST(CONVERT(%[1]s USING utf8mb4) AS BINARY) <> CAST(CONVERT(CONVERT(%[1]s USING %[2]s) USING utf8mb4) AS BINARY)", column, charset[0])
	}
	ids, err := c.column(ctx, "SELECT id FROM data_buckets WHERE ("+changes("`key`")+" OR "+changes("value")+") AND NOT "+expiredSQL()+" LIMIT 5")
	if err != nil || len(ids) == 0 {
		return err
	}
	return errors.New("the DSN's charset, " + charset[0] + ", cannot spell the text of row " + strings.Join(ids, ", ") + "; leave charset out of the DSN")
}
