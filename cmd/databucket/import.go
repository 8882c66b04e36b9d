package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
)

func (a *app) importFile() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Store the buckets of an export; FILE - is standard input",
		Long: "Store the buckets of an export; FILE - is standard input. The whole file is checked\n" +
			"before anything is written. Keys are taken as they stand: a dot does not nest.",
		Example: "  databucket import all.jsonl --scope client:Soandso --replace --dry-run\n" +
			"  databucket import all.jsonl --scope client:42 --key epic --as client:43\n  gunzip < one.jsonl.gz | databucket import - --overwrite",
		Args: takes(1, 1),
	}
	flags := cmd.Flags()
	overwrite := flags.Bool("overwrite", false, overwriteHelp)
	scope := flags.String("scope", "", "only the buckets of this scope, which may be client:*")
	key := addKeyFlag(cmd)
	as := flags.String("as", "", "store one owner's buckets under this scope")
	replace := flags.Bool("replace", false, "ask, and leave each owner in the file with exactly the file's buckets")
	a.addDryRun(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *replace && *key != "" {
			return errors.New("--replace with --key would delete the owner's other keys; give --overwrite")
		}
		ctx, file := cmd.Context(), os.Stdin
		if args[0] != "-" {
			if file, err = os.Open(args[0]); err != nil {
				return err
			}
			defer file.Close() //nolint:errcheck // it was only read
		}
		s := &spool{key: *key}
		if *replace {
			s.lines = map[databucket.Scope][]span{}
		}
		err = a.connect(cmd)
		if err == nil && flags.Changed("scope") {
			s.selection, err = a.connectSelection(cmd, []string{*scope})
		}
		if err == nil && flags.Changed("as") {
			s.as, err = a.connectScope(cmd, *as)
			a.warnIfNobody(ctx, s.as)
		}
		if err != nil {
			return err
		}
		// What is written comes from a copy, so it is what was checked, and a pipe will do.
		if s.file, err = os.CreateTemp("", "databucket-import-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.file.Close(), os.Remove(s.file.Name())) }()
		if err := a.fill(ctx, s, interruptible(ctx, file)); err != nil {
			return fmt.Errorf("nothing was imported: %w", err)
		}
		if *replace {
			return a.replace(ctx, s)
		}
		w := a.newWriter("importing", *overwrite)
		return w.finish(ctx, eachLine(bufio.NewReader(io.NewSectionReader(s.file, 0, s.size)), func(_ int, line []byte) error {
			b, err := s.parse(line)
			if err != nil {
				return err
			}
			return w.add(ctx, b)
		}))
	}
	return cmd
}

// replace gives each owner in the file exactly the file's buckets.
func (a *app) replace(ctx context.Context, s *spool) error {
	fold, err := a.keyFolding(ctx)
	if err != nil {
		return err
	}
	scopes := slices.SortedFunc(maps.Keys(s.lines), func(a, b databucket.Scope) int { return strings.Compare(a.String(), b.String()) })
	var written, deleted sample
	seen := a.progress.count("comparing", "owner")
	for _, scope := range scopes {
		wanted, err := s.bucketsOf(scope, fold)
		if err != nil {
			return err
		}
		for b, err := range a.store.List(ctx, scope, "") {
			if err != nil {
				return err
			}
			if next, stays := wanted[fold(b.Key)]; !stays {
				deleted.add(b.Key)
			} else if sameContent(next, b) {
				delete(wanted, fold(b.Key))
			}
		}
		for _, key := range slices.Sorted(maps.Keys(wanted)) {
			written.add(wanted[key].Key)
		}
		seen.Add(1)
	}
	action := fmt.Sprintf("write %s and delete %s of %s", written.describe(""), deleted.describe(""), count(int64(len(scopes)), "owner"))
	counts := map[string]int64{"written": written.n, "deleted": deleted.n}
	if a.dryRun {
		return a.wouldDo(action, counts)
	}
	if err := a.confirm(ctx, action, "imported"); err != nil {
		return err
	}
	done := a.progress.count("replacing", "owner")
	for _, scope := range scopes {
		wanted, err := s.bucketsOf(scope, fold)
		if err == nil {
			err = a.store.Replace(ctx, scope, slices.Collect(maps.Values(wanted)))
		}
		if err != nil {
			return fmt.Errorf("replaced the buckets of %s and stopped; run it again to finish: %w", count(done.Load(), "owner"), err)
		}
		done.Add(1)
	}
	return result(a, fmt.Sprintf("wrote %s and deleted %s of %s", count(written.n, "bucket"), count(deleted.n, "bucket"), count(done.Load(), "owner")), counts)
}
