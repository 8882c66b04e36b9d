package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) export() *cobra.Command {
	return &cobra.Command{
		Use:   "export [SCOPE]",
		Short: "Write a snapshot of the live buckets, one JSON object a line",
		Long: "Write a snapshot of the live buckets, one JSON object a line.\n" +
			"A row that import could not restore is named on standard error, and the exit status is 2.",
		Example:           "  databucket export > all.jsonl\n  databucket export client:42 > one.jsonl",
		Args:              takes(0, 1),
		ValidArgsFunction: completeScope,
		RunE: func(cmd *cobra.Command, args []string) error {
			scope, err := a.connectFilter(cmd, args)
			if err != nil {
				return err
			}
			done := a.progress.count("exporting", "bucket")
			if err := a.checkCharset(cmd.Context()); err != nil {
				return err
			}
			if isTerminal(os.Stdout) {
				a.progress.stop() // it would write over the lines
			}
			out := bufio.NewWriterSize(os.Stdout, 1<<16)
			var left, ownerless int64
			// List would be quicker for one scope, but it is no snapshot.
			for b, rowErr := range a.store.All(cmd.Context()) {
				if rowErr != nil && !isOddRow(rowErr) {
					err = rowErr
					break
				}
				if len(args) > 0 && b.Scope != scope {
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
				if err = writeRecord(out, b); err != nil {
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
			case left > 0:
				return fmt.Errorf("exported %s, and left out the %s above; see `databucket doctor`", count(done.Load(), "bucket"), count(left, "row"))
			}
			return nil
		},
	}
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
