package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
)

var errTaken = errors.New("it has the new key already")

func (a *app) rename() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "rename SCOPE OLD NEW",
		Short:             "Give a bucket another key, but never one that is in use",
		Long:              "Give a whole row another key, with its value and expiry. An owner that has NEW already\nis left and named, and the exit status is 2.",
		Example:           "  databucket rename client:42 epic_flg epic_flag\n  databucket rename 'client:*' tokens event_tokens --dry-run",
		Args:              takes(3, 3),
		ValidArgsFunction: completeScope,
	}
	literal := cmd.Flags().Bool("literal", false, "allow dots in OLD and NEW, as ordinary characters")
	a.addDryRun(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, from, to := cmd.Context(), key{args[1], *literal}, key{args[2], *literal}
		if from.nested() || to.nested() {
			return errors.New("rename moves whole rows, not nested paths; for a row whose key has a dot, give --literal")
		}
		s, err := a.connectSelection(cmd, args)
		if err == nil {
			err = errors.Join(a.store.Check(databucket.Bucket{Scope: databucket.Global(), Key: to.text}), a.checkCharset(ctx))
		}
		if err != nil {
			return err
		}
		scopes, err := a.holdersOf(ctx, s, from)
		if err != nil {
			return err
		}
		if len(scopes) == 0 {
			return fmt.Errorf("%w: %s %q", errAbsent, s, from.text)
		}
		action := func(n int64) string {
			return fmt.Sprintf("rename %s of %s from %q to %q", count(n, "bucket"), s, from.text, to.text)
		}
		if !s.One() && !a.dryRun {
			if err := a.confirm(ctx, action(int64(len(scopes))), "renamed"); err != nil {
				return err
			}
		}
		var left int64
		renamed := a.progress.count("renaming", "bucket")
		for _, scope := range scopes {
			switch err := a.renameOne(ctx, scope, from.text, to.text); {
			case errors.Is(err, errTaken) || errors.Is(err, errAbsent):
				left++
				a.progress.note("left %s: %v", scope, err)
			case err != nil:
				return fmt.Errorf("renamed %s and stopped; run it again to finish: %w", count(renamed.Load(), "bucket"), err)
			default:
				renamed.Add(1)
			}
		}
		counts := map[string]int64{"renamed": renamed.Load(), "left": left}
		if a.dryRun {
			return a.wouldDo(action(renamed.Load()), counts)
		}
		if err := result(a, "renamed "+count(renamed.Load(), "bucket"), counts); err != nil || left == 0 {
			return err
		}
		return fmt.Errorf("left the %s above", count(left, "bucket"))
	}
	return cmd
}

func (a *app) renameOne(ctx context.Context, scope databucket.Scope, from, to string) error {
	literal := databucket.Literal()
	if a.dryRun {
		if _, taken, err := a.store.Get(ctx, scope, to, literal); !taken {
			return err
		}
		return errTaken
	}
	return a.store.Transact(ctx, func(tx *databucket.Tx) error {
		value, exists, fromErr := tx.Get(scope, from, literal)
		_, taken, toErr := tx.Get(scope, to, literal)
		var expires []int64
		err := errors.Join(fromErr, toErr, tx.Select(&expires,
			"SELECT COALESCE(expires, 0) FROM data_buckets WHERE `key` = ? AND "+owners.Selection{Scope: scope}.Where()+" FOR UPDATE", from))
		switch {
		case err != nil:
			return err
		case !exists:
			return errAbsent
		case taken:
			return errTaken
		}
		var expiry databucket.Expiry
		if expires[0] != 0 {
			expiry = databucket.ExpiresAt(time.Unix(expires[0], 0))
		}
		_, err = tx.Delete(scope, from, literal)
		return errors.Join(err, tx.Set(scope, to, value, literal, expiry))
	})
}
