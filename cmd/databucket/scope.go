package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
)

// connectTarget connects, and reads a SCOPE that may be many owners. With no arguments it is everything.
func (a *app) connectTarget(cmd *cobra.Command, args []string) (t admin.Target, err error) {
	if err = a.connect(cmd); err == nil && len(args) > 0 {
		t, err = a.resolve(cmd.Context(), args[0])
	}
	return t, cmp.Or(err, a.checkPlayerFlags(t))
}

// connectScope is connectTarget for one owner.
func (a *app) connectScope(cmd *cobra.Command, text string) (databucket.Scope, error) {
	if err := a.connect(cmd); err != nil {
		return databucket.Scope{}, err
	}
	if err := a.admin.CheckTyped(cmd.Context(), text); err != nil {
		return databucket.Scope{}, err
	}
	return a.admin.ResolveOne(cmd.Context(), text)
}

// showsNames is the annotation of a command that uses --names.
const showsNames = "names"

var withNames = map[string]string{showsNames: "yes"}

// nameOf returns the name for --names, or "" if there is none.
func (a *app) nameOf(ctx context.Context, scope databucket.Scope) (string, error) {
	if a.names && a.namer == nil {
		a.namer = a.admin.NewNamer()
	}
	return a.namer.Name(ctx, scope)
}

// completeScope is the shell completion of a command that takes a scope first.
func completeScope(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return []string{"global", "client:", "player:", "bot:", "npc:", "account:", "zone:"}, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
