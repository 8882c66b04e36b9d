package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
)

type buckets = iter.Seq2[databucket.Bucket, error]

func (a *app) list() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [SCOPE]",
		Short: "List the live buckets of a scope, or of all",
		Long:  "List the live buckets of a scope, or of all. On a terminal long values are cut; get gives one whole.",
		Example: "  databucket list client:Soandso\n  databucket list global --prefix boss_\n" +
			"  databucket list 'client:*' --key tokens --top 10 --names\n  databucket list --contains Soandso --json",
		Args:              takes(0, 1),
		ValidArgsFunction: completeScope,
	}
	flags := cmd.Flags()
	prefix := flags.String("prefix", "", "only keys that start with this text")
	contains := flags.String("contains", "", "only buckets with this text in their key or value, in either case")
	key := addKeyFlag(cmd)
	top := flags.Int("top", 0, "with --key, only so many of the largest whole numbers")
	cmd.MarkFlagsMutuallyExclusive("prefix", "key")
	cmd.MarkFlagsMutuallyExclusive("contains", "top")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.Changed("top") && (*key == "" || *top < 1) {
			return errors.New("--top needs a number above 0, and --key")
		}
		ctx := cmd.Context()
		s, err := a.connectSelection(cmd, args)
		if err != nil {
			return err
		}
		var found buckets
		switch {
		case *top > 0:
			found = a.top(ctx, s, *key, *top)
		case *key != "":
			found = a.rowsWithKey(ctx, s, *key)
		case s.One():
			found = a.store.List(ctx, s.Scope, *prefix)
		default:
			found = a.rowsWithPrefix(ctx, s, *prefix)
		}
		return a.printBuckets(ctx, found, strings.ToLower(*contains))
	}
	return cmd
}

// addKeyFlag refuses an empty --key, which would choose every key.
func addKeyFlag(cmd *cobra.Command) *string {
	key := new(string)
	cmd.Flags().Func("key", "only the rows with this `KEY`, in which a dot does not nest", func(text string) error {
		*key = text
		if text == "" {
			return errors.New("it is empty")
		}
		return nil
	})
	return key
}

func (a *app) printBuckets(ctx context.Context, found buckets, containing string) (err error) {
	out, now, shown := bufio.NewWriter(os.Stdout), time.Now(), 0
	t := &table{header: a.named(0, "NAME", "SCOPE", "KEY", "EXPIRES", "VALUE"), values: 1}
	show := func(b databucket.Bucket) error {
		if containing != "" && !strings.Contains(strings.ToLower(b.Key), containing) && !strings.Contains(strings.ToLower(b.Value), containing) {
			return nil
		}
		shown++
		if shown == 1 && isTerminal(os.Stdout) {
			a.progress.stop() // it would write over the rows
		}
		name, err := a.nameOf(ctx, b.Scope)
		switch {
		case err != nil:
			return err
		case a.json:
			return writeRecord(out, b, name)
		}
		return t.row(a.named(0, name, b.Scope.String(), b.Key, humanExpiry(b.Expires, now), b.Value)...)
	}
	seen := a.progress.count("listing", "bucket")
	for b, rowErr := range found {
		seen.Add(1)
		if err = rowErr; err == nil {
			err = show(b)
		}
		if err != nil {
			break
		}
	}
	a.progress.stop()
	if err == nil && shown == 0 && !a.json {
		a.progress.note("no buckets")
	}
	return errors.Join(err, t.flush(), out.Flush())
}

// rowsWithPrefix reads the whole table, for a selection of many owners.
func (a *app) rowsWithPrefix(ctx context.Context, s owners.Selection, prefix string) buckets {
	return func(yield func(databucket.Bucket, error) bool) {
		fold, err := a.keyFolding(ctx)
		if err != nil {
			yield(databucket.Bucket{}, err)
			return
		}
		prefix := fold(prefix)
		for b, err := range a.store.All(ctx) {
			if isOddRow(err) {
				a.progress.note("not listed: %s", oddRow(err))
			} else if (err != nil || s.Has(b.Scope) && (prefix == "" || strings.HasPrefix(fold(b.Key), prefix))) && !yield(b, err) {
				return
			}
		}
	}
}

func kindsOf(s owners.Selection) []databucket.Kind {
	if kind := cmp.Or(s.Scope.Kind(), s.Kind); kind != 0 {
		return []databucket.Kind{kind}
	}
	return []databucket.Kind{databucket.KindGlobal, databucket.KindClient, databucket.KindBot, databucket.KindNPC, databucket.KindAccount, databucket.KindZone}
}

func (a *app) rowsWithKey(ctx context.Context, s owners.Selection, key string) buckets {
	return func(yield func(databucket.Bucket, error) bool) {
		if s.One() {
			if b, ok, err := a.store.Lookup(ctx, s.Scope, key, databucket.Literal()); ok || err != nil {
				yield(b, err)
			}
			return
		}
		for _, kind := range kindsOf(s) {
			for b, err := range a.store.Holders(ctx, kind, key) {
				if !yield(b, err) {
					return
				}
			}
		}
	}
}

func (a *app) top(ctx context.Context, s owners.Selection, key string, n int) buckets {
	if s.One() {
		return a.rowsWithKey(ctx, s, key)
	}
	return func(yield func(databucket.Bucket, error) bool) {
		var best []databucket.Bucket
		for _, kind := range kindsOf(s) {
			more, err := a.store.Top(ctx, kind, key, n)
			if err != nil {
				yield(databucket.Bucket{}, err)
				return
			}
			best = append(best, more...)
		}
		number := func(b databucket.Bucket) int64 {
			n, _ := strconv.ParseInt(b.Value, 10, 64) // Top gives nothing else
			return n
		}
		slices.SortStableFunc(best, func(a, b databucket.Bucket) int { return cmp.Compare(number(b), number(a)) })
		for _, b := range best[:min(n, len(best))] {
			if !yield(b, nil) {
				return
			}
		}
	}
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
