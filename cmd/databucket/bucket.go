package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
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
		b, ok, err := a.admin.Store.Lookup(ctx, scope, key.text, key.readOptions()...)
		if err != nil {
			return err
		}
		if !ok {
			return a.absent(ctx, scope, key)
		}
		a.warnOfLiteral(ctx, scope, key)
		switch {
		case a.json:
			name, err := a.nameOf(ctx, scope)
			if err != nil {
				return err
			}
			return writeRecord(os.Stdout, b, name)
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
	cmd.Flags().StringVar(&w.ttl, "ttl", "", ttlHelp+": 600, H6, 7d, 1h30m or never")
	cmd.Flags().BoolVar(&w.literal, "literal", false, literalHelp)
	a.addLabelFlags(cmd)
	return w
}

// run reads the scope and the flags, warns, and calls write as one operation.
// keepsExpiry says that the write leaves a live bucket's expiry as it is.
func (w *singleWrite) run(cmd *cobra.Command, args []string, keepsExpiry bool, write func(*databucket.Store, databucket.Scope, ...databucket.WriteOption) error) error {
	ctx, k := cmd.Context(), key{args[1], w.literal}
	expiry, err := admin.ParseTTL(w.ttl)
	// Operators' scripts give --ttl as quest scripts do, where M is minutes.
	if _, ambiguous := errors.AsType[admin.AmbiguousMError](err); ambiguous {
		w.progress.warn("--ttl: M means minutes here; write mo for months")
		expiry, err = admin.ParseTTL(strings.ToLower(w.ttl))
	}
	if err != nil {
		return fmt.Errorf("--ttl: %w", err)
	}
	scope, err := w.connectScope(cmd, args[0])
	if err == nil && !cmd.Flags().Changed("literal") {
		err = w.checkNoTwin(ctx, scope, k)
	}
	if err != nil {
		return err
	}
	w.warnOfOwner(ctx, scope, true)
	if cmd.Flags().Changed("ttl") && (keepsExpiry || k.nested()) {
		_, expires := expiry.Duration()
		b, live, _ := w.admin.Store.Lookup(ctx, scope, k.row(), databucket.Literal()) // only for a hint
		if live && (expires || !b.Expires.IsZero()) {
			w.progress.warn("--ttl is not used: the bucket exists, and keeps its expiry")
		}
	}
	opts := []databucket.WriteOption{expiry}
	if w.literal {
		opts = append(opts, databucket.Literal())
	}
	return w.operate(cmd, args[:2], func(store *databucket.Store) error { return write(store, scope, opts...) })
}

func (a *app) set() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "set SCOPE KEY VALUE",
		Short:             "Store a value",
		Long:              "Store a value. Without --ttl or --keep-expiry the bucket becomes permanent.\nA zone that has the owner loaded sees it at its next refresh.",
		Example:           "  databucket set global boss_dead 1 --ttl H6\n  databucket set client:42 pop.flags.air 1 --reason 'petition 881'",
		Args:              takes(3, 3),
		ValidArgsFunction: completeScope,
	}
	w := a.addWriteFlags(cmd, "expire after this long")
	keep := cmd.Flags().Bool("keep-expiry", false, "leave a live bucket's expiry as it is")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := w.run(cmd, args, *keep, func(store *databucket.Store, scope databucket.Scope, opts ...databucket.WriteOption) error {
			if *keep {
				opts = append(opts, databucket.KeepExpiry())
			}
			return store.Set(cmd.Context(), scope, args[1], args[2], opts...)
		})
		if err != nil || !a.json {
			return err
		}
		return writeJSON(os.Stdout, map[string]int{"written": 1})
	}
	return cmd
}

func (a *app) incr() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "incr SCOPE KEY [DELTA]",
		Short:             "Add to a counter atomically, and print the sum",
		Example:           "  databucket incr global kills 5\n  databucket incr client:42 tokens -1",
		Args:              takes(2, 3),
		ValidArgsFunction: completeScope,
	}
	w := a.addWriteFlags(cmd, "if this creates the counter, expire it after this long")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		delta, sum := int64(1), int64(0)
		if len(args) == 3 {
			if delta, err = strconv.ParseInt(args[2], 10, 64); err != nil {
				return fmt.Errorf("DELTA must be a whole number of 64 bits, not %q", args[2])
			}
		}
		err = w.run(cmd, args, true, func(store *databucket.Store, scope databucket.Scope, opts ...databucket.WriteOption) (err error) {
			sum, err = store.Incr(cmd.Context(), scope, args[1], delta, opts...)
			return err
		})
		if err != nil {
			return err
		}
		return result(a, strconv.FormatInt(sum, 10), map[string]int64{"sum": sum})
	}
	return cmd
}
