package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
)

// addPlayerKeys is for the commands whose SCOPE may be player:NAME.
func (a *app) addPlayerKeys(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&a.playerKeys, "player-keys", nil, "with player:NAME, the `PATTERNS` of its global keys, such as '{id}-*,*_{name}'")
}

// connectTarget connects, and reads a SCOPE that may be many owners. With no arguments it is everything.
func (a *app) connectTarget(cmd *cobra.Command, args []string) (admin.Target, error) {
	if cmd.Flags().Changed("player-keys") && len(a.playerKeys) == 0 {
		return admin.Target{}, errors.New("--player-keys is empty; for a player with no global keys, give client:NAME")
	}
	if err := a.connect(cmd); err != nil {
		return admin.Target{}, err
	}
	text := "*"
	if len(args) > 0 {
		text = args[0]
	}
	return a.admin.Resolve(cmd.Context(), text, a.playerKeys...)
}

// connectScope is connectTarget for one owner.
func (a *app) connectScope(cmd *cobra.Command, text string) (databucket.Scope, error) {
	if err := a.connect(cmd); err != nil {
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

// warnOfOwner is for a change to one bucket, which stores it or deletes it.
func (a *app) warnOfOwner(ctx context.Context, scope databucket.Scope, stores bool) {
	w := a.admin.NewWarner()
	w.Add(ctx, scope, stores)
	a.progress.warn(w.Warnings(ctx)...)
}

// listGlobalKeys shows what a player's patterns matched, since a number in a key may be an instance's.
func (a *app) listGlobalKeys(keys []string) {
	if len(keys) > 0 {
		a.progress.note("these global keys seem to name the player; if one does not, choose others with --player-keys:")
	}
	for _, key := range keys {
		a.progress.note("  global %q", key)
	}
}

// completeScope is the shell completion of a command that takes a scope first.
func completeScope(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return []string{"global", "client:", "player:", "bot:", "npc:", "account:", "zone:"}, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
