package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/when"
)

func (a *app) get() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "get SCOPE KEY",
		Short:             "Print a bucket's value",
		Example:           "  databucket get client:42 pop.flags\n  databucket get global boss_dead --json",
		Args:              takes(2, 2),
		Annotations:       withNames,
		ValidArgsFunction: completeScope,
	}
	literal := cmd.Flags().Bool("literal", false, literalHelp)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if a.names && !a.json {
			return errors.New("get prints the bare value, so --names needs --json")
		}
		scope, err := a.connectScope(cmd, args[0])
		if err != nil {
			return err
		}
		ctx, key := cmd.Context(), key{args[1], *literal}
		b, err := a.admin.Lookup(ctx, scope, key.text, key.nested())
		if err != nil {
			return err
		}
		if !b.Exists {
			return a.absent(ctx, scope, key)
		}
		a.warnOfLiteral(ctx, scope, key)
		switch {
		case a.json:
			name, err := a.nameOf(ctx, scope)
			if err != nil {
				return err
			}
			out := bucketfile.NewJSONLines(os.Stdout)
			return errors.Join(out.Write(databucket.Bucket{Scope: scope, Key: key.text, Value: b.Value, Expires: b.Expires}, name), out.Flush())
		case isTerminal(os.Stdout):
			b.Value = escape(b.Value)
		}
		_, err = fmt.Println(b.Value)
		return err
	}
	return cmd
}

// A singleWrite has the flags that set and incr share.
type singleWrite struct {
	*app
	ttl     string
	literal bool
}

func (a *app) addWriteFlags(cmd *cobra.Command, ttlHelp string) *singleWrite {
	w := &singleWrite{app: a}
	cmd.Flags().StringVar(&w.ttl, "ttl", "", ttlHelp+": 600, H6, 7d, 1h30m, 'tomorrow 20:00' or never")
	cmd.Flags().BoolVar(&w.literal, "literal", false, literalHelp)
	a.addChangeFlags(cmd)
	return w
}

// run fills in an edit's scope, key and expiry, and carries it out.
func (w *singleWrite) run(cmd *cobra.Command, args []string, e admin.Edit, outcome func(*admin.Plan, admin.Result) (string, counts)) (err error) {
	ctx, k := cmd.Context(), key{args[1], w.literal}
	e.Key, e.Nested, e.Force = k.text, k.nested(), true
	if e.Scope, err = w.connectScope(cmd, args[0]); err == nil && !cmd.Flags().Changed("literal") {
		err = w.checkNoTwin(ctx, e.Scope, k)
	}
	if err != nil {
		return err
	}
	if (admin.Holders{Target: admin.One(e.Scope), Key: k.text, Literal: k.literal}).IsPattern() {
		return fmt.Errorf("%q is a pattern, and this writes one bucket; put the id or the name in the key, or give --literal to keep the braces", k.text)
	}
	if cmd.Flags().Changed("ttl") {
		if e.New.Expires, err = when.ParseExpiry(w.ttl, w.admin.Now()); err != nil {
			return fmt.Errorf("--ttl: %w", err)
		}
		if e.KeepExpiry || e.Nested && e.New.Expires.IsZero() {
			b, _ := w.admin.Lookup(ctx, e.Scope, k.row(), false) // only for a hint
			if b.Exists && !b.Expires.Equal(e.New.Expires) {
				w.progress.warn("--ttl is not used: the bucket exists, and keeps its expiry")
			}
		}
	}
	return w.carryOut(cmd, job{
		args: args[:2], asks: never, single: true, outcome: outcome,
		plan:   func(admin.Target, admin.Progress) (*admin.Plan, error) { return w.admin.PlanEdits(ctx, e) },
		action: func(p *admin.Plan) string { return "write " + p.Writes.Describe("of "+e.Scope.String()) },
	})
}

func (a *app) set() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "set SCOPE KEY VALUE",
		Short:             "Store a value",
		Long:              "Store a value. A bucket that expires needs --ttl or --keep-expiry.\nA zone that has the owner loaded sees it at its next refresh.",
		Example:           "  databucket set global boss_dead 1 --ttl H6\n  databucket set client:42 pop.flags.air 1 --reason 'petition 881'",
		Args:              takes(3, 3),
		ValidArgsFunction: completeScope,
	}
	w := a.addWriteFlags(cmd, "expire after this long")
	keep := cmd.Flags().Bool("keep-expiry", false, "leave a live bucket's expiry as it is")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		e := admin.Edit{New: admin.State{Exists: true, Value: args[2]}, KeepExpiry: *keep, GuardExpiry: !*keep && !cmd.Flags().Changed("ttl")}
		return w.run(cmd, args, e, func(*admin.Plan, admin.Result) (string, counts) { return "", counts{"written": 1} })
	}
	return cmd
}
