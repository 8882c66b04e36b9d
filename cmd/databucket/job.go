package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
)

// A job is the command's words for one change. [app.carryOut] does the rest.
type job struct {
	args   []string // that history keeps, after the subcommand's name
	target admin.Target
	// plan is called again if the operator chooses more of a player's keys.
	plan func(admin.Target, admin.Progress) (*admin.Plan, error)
	asks asking
	// show, if set, prints the preview in place of a note for each change that is left.
	show func(*admin.Plan) error
	// action says what a plan would do, as in "delete 3 buckets".
	action func(*admin.Plan) string
	// outcome says what was done, in words and for JSON. With no words, nothing is printed.
	outcome func(*admin.Plan, admin.Result) (string, counts)
	done    string // as in "nothing was deleted"
	noun    string // of what it leaves; "" is bucket
	// single says that it is about one bucket, so that to leave it is an error.
	single bool
}

// counts are a result in JSON.
type counts map[string]int64

// withLeft adds the changes that were left, if there are any.
func (c counts) withLeft(done admin.Result) counts {
	if done.Left > 0 {
		c["left"] = done.Left
	}
	return c
}

// An asking says when a job needs a yes.
type asking uint8

const (
	always      asking = iota // a script must give --yes
	ifOverwrite               // only on a terminal, and only to replace live buckets
	never
)

// addChangeFlags is for each command that calls carryOut.
func (a *app) addChangeFlags(cmd *cobra.Command) {
	a.addDryRun(cmd)
	addTextFlag(cmd, &a.author, "by", "the `NAME` of the author, for history (default: the system's user)")
	cmd.Flags().StringVar(&a.reason, "reason", "", "why, for history")
}

// carryOut plans a change, shows it, asks, applies it and prints the result.
// If it leaves anything, the exit status is 2.
func (a *app) carryOut(cmd *cobra.Command, j job) error {
	plan, err := j.plan(j.target, a.progress.stages("checking"))
	a.progress.stop()
	if err != nil {
		return err
	}
	defer plan.Close() //nolint:errcheck // a failure costs only a temporary file
	if err := a.preview(j, plan); err != nil {
		return err
	}
	if a.dryRun {
		_, object := j.outcome(plan, plan.Expected())
		return a.wouldDo(j.describe(plan), object)
	}
	chosen, err := a.ask(cmd.Context(), j, plan)
	if err != nil {
		return err
	}
	if len(chosen) > 0 {
		j.target = j.target.Choose(chosen...)
		return a.carryOut(cmd, j)
	}
	return a.apply(cmd, j, plan)
}

func (j job) describe(plan *admin.Plan) string {
	if plan.Left == 0 {
		return j.action(plan)
	}
	return j.action(plan) + " and leave " + count(plan.Left, cmp.Or(j.noun, "bucket"))
}

// preview says what an operator must know before a plan is applied.
func (a *app) preview(j job, plan *admin.Plan) error {
	if j.show != nil {
		if err := j.show(plan); err != nil {
			return err
		}
	} else if plan.Left > 0 {
		for c, err := range plan.Changes() {
			switch {
			case err != nil:
				return err
			case c.Left == "":
			case j.single:
				return errors.New(describeLeft(c))
			default:
				a.noteLeft(c)
			}
		}
	}
	if len(plan.Taken) > 0 {
		a.progress.note("these global keys are taken as the player's; to take others, give --player-keys:")
	}
	for _, key := range plan.Taken {
		a.progress.note("  global %q", key)
	}
	a.noteUnchosen(plan.Unchosen)
	a.progress.warn(plan.Warnings...)
	if len(plan.Playing) > 0 {
		a.progress.warn(admin.ListOwners(plan.Playing, "is", "are") + " " + admin.InGameAdvice)
	}
	return nil
}

func (a *app) noteLeft(c admin.Change) { a.progress.note("left %s", describeLeft(c)) }

func describeLeft(c admin.Change) string {
	switch {
	case c.NewKey != "":
		return fmt.Sprintf("%s %q: %s", c.Scope, c.Key, c.Left)
	case c.Undoes != nil:
		return fmt.Sprintf("%s %q, record %d: %s", c.Scope, c.Key, c.Undoes.ID, c.Left)
	case c.Left == admin.WouldLoseExpiry:
		return fmt.Sprintf("%s %q: %s; it is now %s; give --keep-expiry, or --ttl with a length or never", c.Scope, c.Key, c.Left, cut(stateOf(c.Now).String(), 80))
	case !c.Now.Exists && !c.New.Exists: // a restore does not say
		return fmt.Sprintf("%s %q: %s", c.Scope, c.Key, c.Left)
	}
	return fmt.Sprintf("%s %q: %s; it is now %s", c.Scope, c.Key, c.Left, cut(stateOf(c.Now).String(), 80))
}

// ask returns the global keys that the operator chooses, or none for a yes.
func (a *app) ask(ctx context.Context, j job, plan *admin.Plan) (chosen []string, err error) {
	choosing := len(plan.Unchosen) > 0 && isTerminal(os.Stdin)
	switch {
	case a.yes, j.asks == never:
	case choosing:
		return a.confirmOrChoose(ctx, j.describe(plan), j.done, plan.Unchosen)
	case plan.Total() == 0 && !plan.Irreversible:
	case j.asks == always || plan.Overwritten > 0 && isTerminal(os.Stdin):
		err = a.confirm(ctx, j.describe(plan), j.done)
	}
	return nil, err
}

func (a *app) apply(cmd *cobra.Command, j job, plan *admin.Plan) error {
	left, why := a.noteLeft, ""
	if j.single {
		left = func(c admin.Change) { why = describeLeft(c) }
	}
	done, err := plan.Apply(cmd.Context(), a.label(cmd, j.args), a.progress.stages("writing"), left)
	if done.Operation != 0 {
		a.undoWith = fmt.Sprint("--operation ", done.Operation)
	}
	_, refused := errors.AsType[*admin.Refusal](err)
	text, object := j.outcome(plan, done)
	switch {
	case why != "":
		return errors.New(why)
	case err != nil && (j.single || refused && done.Total() == 0):
		return err
	case err != nil:
		return stopped(plan, done, text, err)
	case text != "" || a.json:
		err = result(a, text, object)
	}
	switch {
	case err != nil:
		return err
	case done.Left > 0:
		return fmt.Errorf("left the %s above", count(done.Left, cmp.Or(j.noun, "bucket")))
	case plan.Irreversible && len(plan.Unchosen) > 0:
		return fmt.Errorf("left the %s above, which may be the player's", count(int64(len(plan.Unchosen)), "global key"))
	}
	return nil
}

// stopped says how far a change got, and how to finish it.
func stopped(plan *admin.Plan, done admin.Result, text string, cause error) error {
	inDoubt, advice := errors.Is(cause, databucket.ErrUnknownOutcome), "run it again to finish"
	if inDoubt {
		text += " and perhaps more"
	}
	if plan.Cumulative && (inDoubt || done.Total() > 0) {
		advice = "to run it again would change those twice"
		if done.Operation != 0 {
			advice += ", so take it back first"
		}
	}
	return fmt.Errorf("%s, and stopped; %s: %w", text, advice, cause)
}

// label describes this run by its command and some of its arguments.
func (a *app) label(cmd *cobra.Command, args []string) admin.Label {
	author := a.author
	if author == "" {
		author = cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"))
		if u, err := user.Current(); err == nil {
			author = u.Username
		}
	}
	return admin.Label{Author: author, Reason: a.reason, Action: escape(strings.Join(append([]string{cmd.Name()}, args...), " "))}
}
