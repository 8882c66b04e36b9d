package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

func (a *app) delete() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete {SCOPE KEY | SCOPE --prefix P | SCOPE --all | --instance ID}",
		Short: "Delete a bucket, or many after a confirmation",
		Example: "  databucket delete client:42 flag\n  databucket delete 'client:*' --prefix halloween_ --dry-run\n" +
			"  databucket delete bot:7 --all\n  databucket delete --instance 5",
		ValidArgsFunction: completeScope,
	}
	flags := cmd.Flags()
	literal := flags.Bool("literal", false, literalHelp)
	prefix := flags.String("prefix", "", "delete the scope's buckets whose keys start with this text")
	all := flags.Bool("all", false, "delete all the scope's buckets")
	instance := flags.Uint16("instance", 0, "delete the buckets of a zone instance")
	a.addDryRun(cmd)
	cmd.MarkFlagsMutuallyExclusive("prefix", "all", "instance")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case flags.Changed("prefix") && *prefix == "":
			return errors.New("the prefix is empty; to delete a whole scope, give --all")
		case flags.Changed("instance") && *instance == 0:
			return errors.New("every bucket outside an instance has instance 0, so --instance refuses it")
		case *instance != 0:
			return takes(0, 0)(cmd, args)
		case *prefix != "" || *all:
			return takes(1, 1)(cmd, args)
		}
		return takes(2, 2)(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		s, err := a.connectSelection(cmd, args)
		switch {
		case err != nil:
			return err
		case len(args) == 0:
			return a.deleteInstance(ctx, *instance)
		case len(args) == 1:
			return a.deletePrefix(ctx, s, *prefix)
		case !s.One() || a.dryRun:
			return a.deleteKey(ctx, s, key{args[1], *literal})
		}
		key := key{args[1], *literal}
		switch existed, err := a.store.Delete(ctx, s.Scope, key.text, key.deleteOptions()...); {
		case err != nil:
			return err
		case !existed:
			return a.absent(ctx, s.Scope, key)
		}
		a.warnOfLiteral(ctx, s.Scope, key)
		if a.json {
			return writeJSON(os.Stdout, map[string]int{"deleted": 1})
		}
		return nil
	}
	return cmd
}

// holdersOf returns the selected owners that have a key.
func (a *app) holdersOf(ctx context.Context, s owners.Selection, key key) (scopes []databucket.Scope, err error) {
	seen := a.progress.count("counting", "bucket")
	for b, err := range a.rowsWithKey(ctx, s, key.row()) {
		has := true
		seen.Add(1)
		if err == nil && key.nested() {
			_, has, err = a.store.Get(ctx, b.Scope, key.text)
		}
		if err != nil {
			return nil, err
		}
		if has {
			scopes = append(scopes, b.Scope)
		}
	}
	return scopes, nil
}

func (a *app) deleteKey(ctx context.Context, s owners.Selection, key key) error {
	scopes, err := a.holdersOf(ctx, s, key)
	if err != nil {
		return err
	}
	if len(scopes) == 0 && key.nested() {
		return fmt.Errorf("%w: %s %q; for rows with that very key, give --literal", errAbsent, s, key.text)
	}
	var found sample
	for range scopes {
		found.add(key.text)
	}
	return a.deleteMany(ctx, &found, "of "+s.String(), eachOwner(scopes, func(scope databucket.Scope) (int64, error) {
		existed, err := a.store.Delete(ctx, scope, key.text, key.deleteOptions()...)
		if !existed {
			return 0, err
		}
		return 1, err
	}))
}

// eachOwner returns a sweep that goes owner by owner.
func eachOwner(scopes []databucket.Scope, sweep func(databucket.Scope) (int64, error)) func() (int64, error) {
	return func() (total int64, err error) {
		for _, scope := range scopes {
			n, err := sweep(scope)
			total += n
			if err != nil {
				return total, err
			}
		}
		return total, nil
	}
}

func (a *app) deletePrefix(ctx context.Context, s owners.Selection, prefix string) (err error) {
	scopes, which := []databucket.Scope{s.Scope}, "of "+s.String()
	if !s.One() {
		if scopes, err = a.scopesWhere(ctx, s.Where()+" AND `key`"+sqlconn.HasPrefix, sqlconn.Prefix(prefix)); err != nil {
			return err
		}
	}
	if prefix != "" {
		which += fmt.Sprintf(" with the prefix %q", prefix)
	}
	found, err := a.sampleOf(ctx, scopes, prefix)
	if err != nil {
		return err
	}
	return a.deleteMany(ctx, found, which, eachOwner(scopes, func(scope databucket.Scope) (int64, error) { return a.store.DeletePrefix(ctx, scope, prefix) }))
}

func (a *app) sampleOf(ctx context.Context, scopes []databucket.Scope, prefix string) (*sample, error) {
	found, seen := new(sample), a.progress.count("counting", "bucket")
	for _, scope := range scopes {
		for b, err := range a.store.List(ctx, scope, prefix) {
			if err != nil {
				return nil, err
			}
			seen.Add(1)
			found.add(b.Key)
		}
	}
	return found, nil
}

func (a *app) deleteInstance(ctx context.Context, id uint16) error {
	keys, err := a.column(ctx, "SELECT COALESCE(`key`, '') FROM data_buckets WHERE instance_id = ? AND NOT "+expiredSQL(), id)
	if err != nil {
		return err
	}
	var found sample
	for _, key := range keys {
		found.add(key)
	}
	return a.deleteMany(ctx, &found, fmt.Sprintf("of instance %d", id), func() (int64, error) { return a.store.DeleteInstance(ctx, id) })
}

func (a *app) deleteMany(ctx context.Context, found *sample, which string, sweep func() (int64, error)) error {
	action := "delete " + found.describe(which)
	switch {
	case found.n == 0:
		return fmt.Errorf("%w %s", errAbsent, which)
	case a.dryRun:
		return a.wouldDo(action, map[string]int64{"deleted": found.n})
	}
	if err := a.confirm(ctx, action, "deleted"); err != nil {
		return err
	}
	return a.sweep("bucket", sweep)
}

func (a *app) sweep(noun string, sweep func() (int64, error)) error {
	before := a.store.Stats().Queries
	a.progress.start("deleting", func() string { return count(int64(a.store.Stats().Queries-before), "step") })
	n, err := sweep()
	if err != nil {
		return fmt.Errorf("stopped after at least %s; run it again to finish: %w", count(n, noun), err)
	}
	return result(a, "deleted "+count(n, noun), map[string]int64{"deleted": n})
}
