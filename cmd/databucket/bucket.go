package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
)

func (a *app) get() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "get SCOPE KEY",
		Short:             "Print a bucket's value",
		Example:           "  databucket get client:42 pop.flags\n  databucket get global boss_dead --json",
		Args:              takes(2, 2),
		ValidArgsFunction: completeScope,
	}
	literal := cmd.Flags().Bool("literal", false, literalHelp)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scope, err := a.connectScope(cmd, args[0])
		if err != nil {
			return err
		}
		ctx, key := cmd.Context(), key{args[1], *literal}
		b, ok, err := a.store.Lookup(ctx, scope, key.text, key.readOptions()...)
		if err != nil {
			return err
		}
		if !ok {
			return a.absent(ctx, scope, key)
		}
		a.warnOfLiteral(ctx, scope, key)
		switch {
		case a.json:
			return writeRecord(os.Stdout, b, "")
		case isTerminal(os.Stdout):
			b.Value = escape(b.Value)
		}
		_, err = fmt.Println(b.Value)
		return err
	}
	return cmd
}

// parseTTL refuses 0, which means never in the table, and at once to ParseExpiry.
func parseTTL(text string) (databucket.Expiry, error) {
	if strings.EqualFold(strings.TrimSpace(text), "never") {
		return databucket.Expiry{}, nil
	}
	expiry, err := databucket.ParseExpiry(text)
	if ttl, expires := expiry.Duration(); expires && ttl <= 0 {
		return expiry, fmt.Errorf("--ttl %s is ambiguous: give --ttl never to keep the bucket, or use delete to end it", text)
	}
	return expiry, err
}

// writeFlags adds the flags of set and incr. What it returns reads them and the scope, and connects.
func (a *app) writeFlags(cmd *cobra.Command, ttlHelp string) func(args []string) (databucket.Scope, []databucket.WriteOption, error) {
	ttl := cmd.Flags().String("ttl", "", ttlHelp+": 600, H6, 7d, 1h30m or never")
	literal := cmd.Flags().Bool("literal", false, literalHelp)
	return func(args []string) (scope databucket.Scope, opts []databucket.WriteOption, err error) {
		expiry, err := parseTTL(*ttl)
		if err == nil {
			scope, err = a.connectScope(cmd, args[0])
		}
		if err == nil && !cmd.Flags().Changed("literal") {
			err = a.checkNoTwin(cmd.Context(), scope, key{args[1], false})
		}
		if err != nil {
			return scope, nil, err
		}
		a.warnIfNobody(cmd.Context(), scope)
		if *literal {
			opts = append(opts, databucket.Literal())
		}
		return scope, append(opts, expiry), nil
	}
}

func (a *app) set() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "set SCOPE KEY VALUE",
		Short:             "Store a value",
		Long:              "Store a value. Without --ttl or --keep-expiry the bucket becomes permanent.\nA zone that has the owner loaded sees it at its next refresh.",
		Example:           "  databucket set global boss_dead 1 --ttl H6\n  databucket set client:42 pop.flags.air 1",
		Args:              takes(3, 3),
		ValidArgsFunction: completeScope,
	}
	prepare := a.writeFlags(cmd, "expire after this long")
	keep := cmd.Flags().Bool("keep-expiry", false, "leave a live bucket's expiry as it is")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scope, opts, err := prepare(args)
		if *keep {
			opts = append(opts, databucket.KeepExpiry())
		}
		if err == nil {
			err = a.store.Set(cmd.Context(), scope, args[1], args[2], opts...)
		}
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
	prepare := a.writeFlags(cmd, "if this creates the counter, expire it after this long")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		delta := int64(1)
		if len(args) == 3 {
			if delta, err = strconv.ParseInt(args[2], 10, 64); err != nil {
				return fmt.Errorf("DELTA must be a whole number of 64 bits, not %q", args[2])
			}
		}
		scope, opts, err := prepare(args)
		if err != nil {
			return err
		}
		sum, err := a.store.Incr(cmd.Context(), scope, args[1], delta, opts...)
		if err != nil {
			return err
		}
		return result(a, strconv.FormatInt(sum, 10), map[string]int64{"sum": sum})
	}
	return cmd
}
