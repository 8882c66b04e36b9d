package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
)

func (a *app) list() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list [SCOPE]",
		Short:             "List the live buckets of a scope, or of all",
		Example:           "  databucket list client:42\n  databucket list global --prefix boss_\n  databucket list --contains Soandso --json",
		Args:              takes(0, 1),
		ValidArgsFunction: completeScope,
	}
	prefix := cmd.Flags().String("prefix", "", "only keys that start with this text")
	contains := cmd.Flags().String("contains", "", "only buckets with this text in their key or value, in either case")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scope, err := a.connectFilter(cmd, args)
		if err != nil {
			return err
		}
		buckets, hasPrefix := a.store.All(cmd.Context()), func(string) bool { return true }
		if len(args) > 0 {
			buckets = a.store.List(cmd.Context(), scope, *prefix)
		} else if *prefix != "" { // All takes none
			fold, err := a.keyFolding(cmd.Context())
			if err != nil {
				return err
			}
			start := fold(*prefix)
			hasPrefix = func(key string) bool { return strings.HasPrefix(fold(key), start) }
		}
		out := bufio.NewWriter(os.Stdout)
		table, text, now, shown := newTable(out), strings.ToLower(*contains), time.Now(), 0
		seen := a.progress.count("listing", "bucket")
		for b, rowErr := range buckets {
			seen.Add(1)
			switch {
			case len(args) == 0 && isOddRow(rowErr):
				a.progress.note("not listed: %s", oddRow(rowErr))
			case rowErr != nil:
				err = rowErr
			case !hasPrefix(b.Key):
			case text != "" && !strings.Contains(strings.ToLower(b.Key), text) && !strings.Contains(strings.ToLower(b.Value), text):
			default:
				if shown++; shown == 1 && isTerminal(os.Stdout) {
					a.progress.stop() // it would write over the rows
				}
				if a.json {
					err = writeRecord(out, b)
					break
				}
				if shown == 1 {
					err = table.row("SCOPE", "KEY", "EXPIRES", "VALUE")
				}
				err = errors.Join(err, table.row(b.Scope.String(), b.Key, humanExpiry(b.Expires, now), b.Value))
			}
			if err != nil {
				break
			}
		}
		if a.progress.stop(); err == nil && shown == 0 && !a.json {
			a.progress.note("no buckets")
		}
		return errors.Join(err, table.Flush(), out.Flush())
	}
	return cmd
}

// isOddRow reports the error of Store.All for a row that no scope and key can name.
func isOddRow(err error) bool {
	return errors.Is(err, databucket.ErrInvalidScope) || errors.Is(err, databucket.ErrInvalidKey)
}

func oddRow(err error) string { return strings.TrimPrefix(err.Error(), "databucket: all: ") }

// keyFolding returns a function that gives one spelling to keys which differ
// only in the case of ASCII letters, if the table holds such keys equal.
func (c *connection) keyFolding(ctx context.Context) (func(string) string, error) {
	collation, err := c.keyCollation(ctx)
	turkish := strings.Contains(collation, "_turkish_") || strings.Contains(collation, "_tr_") // where I is not i
	folds := strings.HasSuffix(collation, "_ci")
	return func(key string) string {
		return strings.Map(func(r rune) rune {
			if folds && 'A' <= r && r <= 'Z' && (r != 'I' || !turkish) {
				return r + 'a' - 'A'
			}
			return r
		}, key)
	}, err
}
