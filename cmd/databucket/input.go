package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText drops a byte-order mark, and decodes the UTF-16 that Windows saves with one.
func decodeText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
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

// confirm asks only a person: a script's input is not an answer.
func (a *app) confirm(ctx context.Context, action string) error {
	if a.yes {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return fmt.Errorf("this would %s; give --yes to go ahead", action)
	}
	fmt.Fprintf(os.Stderr, "This will %s. Go ahead? [y/N] ", escape(action))
	answer, _ := bufio.NewReader(interruptible(ctx, os.Stdin)).ReadString('\n') // no answer is no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so nothing was deleted")
	}
	return nil
}
