package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
)

const playerKeysVariable = "DATABUCKET_PLAYER_KEYS"

// addPlayerKeys is for serve, and for the commands whose SCOPE may be player:NAME.
func (a *app) addPlayerKeys(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&a.playerKeys, "player-keys", nil, "the `PATTERNS` of a player's global keys, such as '{id}-*,*_{name}' (default $"+playerKeysVariable+")")
}

// addPlayerFlags is for the commands whose SCOPE may be player:NAME.
func (a *app) addPlayerFlags(cmd *cobra.Command) {
	a.addPlayerKeys(cmd)
	cmd.Flags().StringSliceVar(&a.formerNames, "former-name", nil, "with player:, a `NAME` that the character had earlier; may be repeated")
}

// addChosenKeys is for the commands that have no other use for --key.
func (a *app) addChosenKeys(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&a.chosenKeys, "key", nil, "with player:, also take this global `KEY`, which may be the player's; may be repeated")
}

// patterns returns the operator's patterns for a player's global keys, or none.
func (a *app) patterns(cmd *cobra.Command) ([]string, error) {
	if !cmd.Flags().Changed("player-keys") {
		return strings.FieldsFunc(os.Getenv(playerKeysVariable), func(r rune) bool { return r == ',' }), nil
	}
	if len(a.playerKeys) == 0 {
		return nil, errors.New("--player-keys is empty; for a player with no global keys, give client:NAME")
	}
	return a.playerKeys, nil
}

// resolve reads a SCOPE, with the flags that say more about a player.
func (a *app) resolve(ctx context.Context, text string) (admin.Target, error) {
	if err := a.admin.CheckTyped(ctx, text); err != nil {
		return admin.Target{}, err
	}
	t, err := a.admin.Resolve(ctx, text)
	if err == nil && t.Player != nil && len(a.formerNames) > 0 {
		t, err = a.admin.ResolvePlayer(ctx, t.String(), a.formerNames...)
	}
	if err != nil || t.Player == nil {
		return t, err
	}
	t = t.Choose(a.chosenKeys...)
	for _, key := range a.chosenKeys {
		if t.Player.Match(key) != admin.Certain {
			return t, fmt.Errorf("--key %q has neither the id nor a name of %s, set off by - or _; give --former-name or --player-keys", key, t)
		}
	}
	return t, nil
}

// checkPlayerFlags refuses the flags that would not be used, because no target is a player.
func (a *app) checkPlayerFlags(targets ...admin.Target) error {
	if len(a.playerKeys)+len(a.formerNames)+len(a.chosenKeys) == 0 || slices.ContainsFunc(targets, func(t admin.Target) bool { return t.Player != nil }) {
		return nil
	}
	return errors.New("--player-keys, --former-name and a choice of global keys need player:NAME as the scope")
}

// choosing makes a KEY that the operator has typed one of the player's, if it may be. Its dots may nest.
func choosing(t admin.Target, key string) admin.Target {
	row, _, _ := strings.Cut(key, ".")
	return t.Choose(key, row)
}

// noteUnchosen names the global keys that stay. It numbers them, for [app.confirmOrChoose].
func (a *app) noteUnchosen(keys []admin.GlobalKey) {
	if len(keys) == 0 {
		return
	}
	a.progress.note("not taken: %s that may or may not be the player's; to take one, give --key KEY, or --player-keys for all that match a pattern:", count(int64(len(keys)), "global key"))
	const most = 50
	for i, k := range keys {
		if i == most && !a.dryRun {
			a.progress.note("  and %s; a dry run, or list, names them all", count(int64(len(keys)-most), "other"))
			return
		}
		a.progress.note("  %d. global %q, which matches '%s'", i+1, k.Key, k.Pattern)
	}
}

// confirmOrChoose is [app.confirm] on a terminal, where the answer may also be the numbers of some keys.
func (a *app) confirmOrChoose(ctx context.Context, action, done string, keys []admin.GlobalKey) (chosen []string, err error) {
	answer := a.prompt(ctx, action, "Go ahead? [y/N, or the numbers of keys to take too]")
	for word := range strings.FieldsSeq(strings.ReplaceAll(answer, ",", " ")) {
		n, err := strconv.Atoi(word)
		if err != nil || n < 1 || n > len(keys) {
			return nil, unlessYes(answer, done)
		}
		chosen = append(chosen, keys[n-1].Key)
	}
	if len(chosen) == 0 {
		return nil, unlessYes(answer, done)
	}
	return chosen, nil
}
