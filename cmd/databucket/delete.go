package main

import (
	"errors"

	"github.com/spf13/cobra"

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
	a.addPlayerFlags(cmd)
	a.addChangeFlags(cmd)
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
			d.Key, d.Target = args[1], choosing(d.Target, args[1])
		} else {
			args = []string{"the buckets " + d.String()}
		}
		j := deleting(args, func(*admin.Plan) string { return d.String() })
		j.target, j.plan = d.Target, func(t admin.Target, progress admin.Progress) (*admin.Plan, error) {
			d.Target = t
			return a.admin.PlanDelete(cmd.Context(), d, progress)
		}
		holders := admin.Holders{Target: d.Target, Key: d.Key, Literal: *literal}
		if holders.IsPattern() {
			j.plan = func(_ admin.Target, progress admin.Progress) (*admin.Plan, error) {
				return a.admin.PlanDeleteKey(cmd.Context(), holders, progress)
			}
		}
		if d.Key == "" || !d.Target.One() || holders.IsPattern() {
			return a.carryOut(cmd, j)
		}
		return a.deleteOne(cmd, j, key{d.Key, *literal})
	}
	return cmd
}

// deleteOne asks nothing, and prints nothing.
func (a *app) deleteOne(cmd *cobra.Command, j job, k key) error {
	j.asks, j.single = never, true
	j.outcome = func(_ *admin.Plan, done admin.Result) (string, counts) { return "", counts{"deleted": done.Deleted} }
	err := a.carryOut(cmd, j)
	if errors.Is(err, admin.ErrAbsent) {
		return a.absent(cmd.Context(), j.target.Scope, k)
	}
	if err == nil {
		a.warnOfLiteral(cmd.Context(), j.target.Scope, k)
	}
	return err
}

// deleting returns a job that lacks only its plan. which says whose the buckets are.
func deleting(args []string, which func(*admin.Plan) string) job {
	return job{
		args: args, done: "deleted",
		action: func(p *admin.Plan) string { return "delete " + p.Deletes.Describe(which(p)) },
		outcome: func(_ *admin.Plan, done admin.Result) (string, counts) {
			return "deleted " + count(done.Deleted, "bucket"), counts{"deleted": done.Deleted}.withLeft(done)
		},
	}
}
