package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
)

const literalHelp = "take dots in KEY as ordinary characters, not as a nested path"

// A key is a KEY argument, with its --literal.
type key struct {
	text    string
	literal bool
}

func (k key) nested() bool { return !k.literal && strings.Contains(k.text, ".") }

// row returns the key of its whole row.
func (k key) row() string {
	if name, _, _ := strings.Cut(k.text, "."); k.nested() {
		return name
	}
	return k.text
}

const literalHint = "an old row has that very key, dots and all; give --literal to reach it"

// hasLiteralTwin reports whether a nested key is also the key of a row. That is
// only for a hint, so a failure counts as no.
func (a *app) hasLiteralTwin(ctx context.Context, scope databucket.Scope, k key) bool {
	if !k.nested() {
		return false
	}
	b, _ := a.admin.Lookup(ctx, scope, k.text, false)
	return b.Exists
}

func (a *app) warnOfLiteral(ctx context.Context, scope databucket.Scope, k key) {
	if a.hasLiteralTwin(ctx, scope, k) {
		a.progress.note("warning: that was the nested path, but %s", literalHint)
	}
}

func (a *app) absent(ctx context.Context, scope databucket.Scope, k key) error {
	if a.hasLiteralTwin(ctx, scope, k) {
		return fmt.Errorf("%w: %s %q as a nested path, but %s", admin.ErrAbsent, scope, k.text, literalHint)
	}
	return fmt.Errorf("%w: %s %q", admin.ErrAbsent, scope, k.text)
}

// checkNoTwin keeps a write from making a second bucket that looks like an old row.
func (a *app) checkNoTwin(ctx context.Context, scope databucket.Scope, k key) error {
	if !a.hasLiteralTwin(ctx, scope, k) {
		return nil
	}
	if b, err := a.admin.Lookup(ctx, scope, k.text, true); b.Exists || err != nil {
		a.warnOfLiteral(ctx, scope, k)
		return err
	}
	return fmt.Errorf("%s %q: %s, or --literal=false to make a nested path beside it", scope, k.text, literalHint)
}
