package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
)

func (a *app) delete() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete {SCOPE KEY | SCOPE --prefix P | SCOPE --all | --instance ID}",
		Short: "Delete a bucket, or many after a confirmation",
		Example: "  databucket delete client:42 flag\n  databucket delete global --prefix halloween_ --yes\n" +
			"  databucket delete bot:7 --all\n  databucket delete --instance 5",
		ValidArgsFunction: completeScope,
	}
	flags := cmd.Flags()
	literal := flags.Bool("literal", false, literalHelp)
	prefix := flags.String("prefix", "", "delete the scope's buckets whose keys start with this text")
	all := flags.Bool("all", false, "delete all the scope's buckets")
	instance := flags.Uint16("instance", 0, "delete the buckets of a zone instance")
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
		scope, err := a.connectFilter(cmd, args)
		switch {
		case err != nil:
			return err
		case len(args) == 0:
			return a.deleteInstance(cmd, *instance)
		case len(args) == 1:
			return a.deletePrefix(cmd, scope, *prefix)
		}
		var opts []databucket.DeleteOption
		if *literal {
			opts = append(opts, databucket.Literal())
		}
		switch existed, err := a.store.Delete(cmd.Context(), scope, args[1], opts...); {
		case err != nil:
			return err
		case !existed:
			return absent(scope, args[1])
		case a.json:
			return writeJSON(os.Stdout, map[string]int{"deleted": 1})
		}
		return nil
	}
	return cmd
}

func (a *app) deletePrefix(cmd *cobra.Command, scope databucket.Scope, prefix string) error {
	found := a.progress.count("counting", "bucket")
	for _, err := range a.store.List(cmd.Context(), scope, prefix) {
		if err != nil {
			return err
		}
		found.Add(1)
	}
	which := "of " + scope.String()
	if prefix != "" {
		which += fmt.Sprintf(" with the prefix %q", prefix)
	}
	return a.deleteMany(cmd, found.Load(), which, func() (int64, error) { return a.store.DeletePrefix(cmd.Context(), scope, prefix) })
}

func (a *app) deleteInstance(cmd *cobra.Command, id uint16) error {
	var found int64
	if err := a.db.QueryRowContext(cmd.Context(), "SELECT COUNT(*) FROM data_buckets WHERE instance_id = ? AND NOT "+expiredSQL(), id).Scan(&found); err != nil {
		return err
	}
	return a.deleteMany(cmd, found, fmt.Sprintf("of instance %d", id), func() (int64, error) { return a.store.DeleteInstance(cmd.Context(), id) })
}

func (a *app) deleteMany(cmd *cobra.Command, found int64, which string, sweep func() (int64, error)) error {
	a.progress.stop()
	if found == 0 {
		return fmt.Errorf("%w %s", errAbsent, which)
	}
	if err := a.confirm(cmd.Context(), "delete "+count(found, "bucket")+" "+which); err != nil {
		return err
	}
	return a.sweep("bucket", sweep)
}

func (a *app) purge() *cobra.Command {
	return &cobra.Command{
		Use:     "purge",
		Short:   "Delete expired rows",
		Long:    "Delete expired rows, in small steps that are safe beside running zones.\nNo live bucket is touched, so it asks nothing and suits a nightly job.",
		Example: "  databucket purge",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(cmd); err != nil {
				return err
			}
			return a.sweep("expired row", func() (int64, error) { return a.store.Purge(cmd.Context()) })
		},
	}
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
