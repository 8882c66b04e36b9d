package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) addDryRun(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "only say what would change")
}

// wouldDo ends a dry run. In JSON it has the fields of a real one.
func (a *app) wouldDo(action string, planned counts) error {
	object := map[string]any{"dry_run": true}
	for name, n := range planned {
		object[name] = n
	}
	return result(a, escape("would "+action+" in "+a.admin.Where+"; this was a dry run"), object)
}

// confirm asks only a person: a script's input is not an answer. A refusal says that nothing was done.
func (a *app) confirm(ctx context.Context, action, done string) error {
	a.progress.stop()
	if a.yes {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return fmt.Errorf("this would %s in %s; give --yes to go ahead", action, a.admin.Where)
	}
	return unlessYes(a.prompt(ctx, action, "Go ahead? [y/N]"), done)
}

// prompt returns a line from the terminal, in lower case.
func (a *app) prompt(ctx context.Context, action, question string) string {
	fmt.Fprintf(os.Stderr, "This will %s. %s ", escape(action+" in "+a.admin.Where), question)
	if a.answers == nil {
		a.answers = bufio.NewReader(interruptible(ctx, os.Stdin))
	}
	answer, _ := a.answers.ReadString('\n') // no answer is no
	return strings.ToLower(strings.TrimSpace(answer))
}

func unlessYes(answer, done string) error {
	if answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so nothing was " + done)
	}
	return nil
}

// interruptible lets Ctrl-C end a read that waits on a terminal or a pipe.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}
