package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// A sample counts the buckets of a change, and keeps a few keys for its question.
type sample struct {
	n    int64
	keys []string
	more bool
}

func (s *sample) add(key string) {
	s.n++
	switch quoted := fmt.Sprintf("%.40q", key); {
	case slices.Contains(s.keys, quoted):
	case len(s.keys) < 3:
		s.keys = append(s.keys, quoted)
	default:
		s.more = true
	}
}

// describe gives the count, then which, and then the keys.
func (s *sample) describe(which string) string {
	text := strings.TrimSpace(count(s.n, "bucket") + " " + which)
	switch {
	case s.n == 0:
		return text
	case s.more:
		return text + " (" + strings.Join(s.keys, ", ") + ", ...)"
	}
	return text + " (" + strings.Join(s.keys, ", ") + ")"
}

func (a *app) addDryRun(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "only say what would change")
}

// wouldDo ends a dry run. In JSON it has the fields of a real one.
func (a *app) wouldDo(action string, counts map[string]int64) error {
	object := map[string]any{"dry_run": true}
	for name, n := range counts {
		object[name] = n
	}
	return result(a, escape("would "+action+" in "+a.where+"; this was a dry run"), object)
}

// confirm asks only a person: a script's input is not an answer. A refusal says that nothing was done.
func (a *app) confirm(ctx context.Context, action, done string) error {
	a.progress.stop()
	if a.yes {
		return nil
	}
	action += " in " + a.where
	if !isTerminal(os.Stdin) {
		return fmt.Errorf("this would %s; give --yes to go ahead", action)
	}
	fmt.Fprintf(os.Stderr, "This will %s. Go ahead? [y/N] ", escape(action))
	answer, _ := bufio.NewReader(interruptible(ctx, os.Stdin)).ReadString('\n') // no answer is no
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so nothing was " + done)
	}
	return nil
}
