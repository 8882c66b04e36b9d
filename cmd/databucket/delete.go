package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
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
	a.addPlayerKeys(cmd)
	a.addDryRun(cmd)
	a.addLabelFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("prefix", "all", "instance")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case flags.Changed("prefix") && *prefix == "":
			return errors.New("the prefix is empty; to delete a whole scope, give --all")
		case flags.Changed("instance") && *instance == 0:
			return errors.New("every bucket outside an instance has instance 0, so --instance refuses it")
		case len(args) == 2 && args[1] == "":
			return errors.New("the key is empty; to delete a whole scope, give --all")
		case *instance != 0:
			return takes(0, 0)(cmd, args)
		case *prefix != "" || *all:
			return takes(1, 1)(cmd, args)
		}
		return takes(2, 2)(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		d := admin.Deletion{Prefix: *prefix, Instance: *instance, Nested: !*literal, Force: true}
		if d.Target, err = a.connectTarget(cmd, args); err != nil {
			return err
		}
		if len(args) == 2 {
			d.Key = args[1]
		}
		if d.Key != "" && d.Target.One() && !a.dryRun {
			return a.deleteOne(cmd, args, d.Target.Scope, key{d.Key, *literal})
		}
		plan, err := a.admin.PlanDelete(cmd.Context(), d, a.progress.stages("counting"))
		if err != nil {
			return err
		}
		defer closePlan(plan)
		if d.Key == "" {
			args = []string{"the buckets " + d.String()}
		}
		return a.deleteMany(cmd, args, plan, d.String())
	}
	return cmd
}

func (a *app) deleteOne(cmd *cobra.Command, args []string, scope databucket.Scope, k key) error {
	ctx, existed := cmd.Context(), false
	err := a.operate(cmd, args, func(store *databucket.Store) (err error) {
		existed, err = store.Delete(ctx, scope, k.text, k.deleteOptions()...)
		return err
	})
	if err != nil {
		return err
	}
	if !existed {
		return a.absent(ctx, scope, k)
	}
	a.warnOfOwner(ctx, scope, false)
	a.warnOfLiteral(ctx, scope, k)
	if a.json {
		return writeJSON(os.Stdout, map[string]int{"deleted": 1})
	}
	return nil
}

func (a *app) deleteMany(cmd *cobra.Command, args []string, plan *admin.Plan, which string) error {
	if err := a.introduce(plan); err != nil {
		return err
	}
	action := "delete " + plan.Deletes.Describe(which)
	if a.dryRun {
		return a.wouldDo(action, map[string]int64{"deleted": plan.Deletes.N})
	}
	if err := a.confirm(cmd.Context(), action, "deleted"); err != nil {
		return err
	}
	done, err := a.applyPlan(cmd, args, plan)
	if err != nil {
		return err
	}
	return result(a, "deleted "+count(done.Deleted, "bucket"), map[string]int64{"deleted": done.Deleted})
}
