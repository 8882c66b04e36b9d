package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A directory is one of EQEmu's tables of owners.
type directory struct {
	table, id string
	owner     string // the column of data_buckets that has that id
}

var directories = map[databucket.Kind]directory{
	databucket.KindClient:  {"character_data", "id", "character_id"},
	databucket.KindBot:     {"bot_data", "bot_id", "bot_id"},
	databucket.KindAccount: {"account", "id", "account_id"},
}

// tidyScope forgives letter case, stray spaces, and character for client.
func tidyScope(text string) string {
	parts := strings.Split(text, ":")
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	parts[0] = strings.ToLower(parts[0])
	if parts[0] == "character" {
		parts[0] = "client"
	}
	return strings.Join(parts, ":")
}

var numeral = regexp.MustCompile(`^[-+]?[\d.,: ]*$`)

// parseSelection also returns an owner's name, if that must be looked up.
func parseSelection(text string) (s owners.Selection, name string, err error) {
	text = tidyScope(text)
	if s.Scope, err = databucket.ParseScope(text); err == nil {
		return s, "", nil
	}
	kind, owner, _ := strings.Cut(text, ":")
	if text == "global:*" {
		return owners.Selection{Scope: databucket.Global()}, "", nil
	}
	example, kindErr := databucket.ParseScope(kind + ":1")
	_, hasNames := directories[example.Kind()]
	switch {
	case kindErr == nil && owner == "*":
		return owners.Selection{Kind: example.Kind()}, "", nil
	case hasNames && !numeral.MatchString(owner):
		return owners.Selection{Kind: example.Kind()}, owner, nil
	}
	return s, "", err
}

// connectSelection reads a SCOPE that may be client:*, and connects. With no
// arguments it selects everything.
func (a *app) connectSelection(cmd *cobra.Command, args []string) (owners.Selection, error) {
	if len(args) == 0 {
		return owners.Selection{}, a.connect(cmd)
	}
	s, name, err := parseSelection(args[0])
	if err == nil {
		err = a.connect(cmd)
	}
	if err != nil || name == "" {
		return s, err
	}
	scope, err := a.findOwner(cmd.Context(), s.Kind, name)
	return owners.Selection{Scope: scope}, err
}

// connectScope is connectSelection for one owner.
func (a *app) connectScope(cmd *cobra.Command, text string) (databucket.Scope, error) {
	s, err := a.connectSelection(cmd, []string{text})
	if err == nil && !s.One() {
		err = fmt.Errorf("%s is many owners, and this needs one", s)
	}
	return s.Scope, err
}

func (a *app) findOwner(ctx context.Context, kind databucket.Kind, name string) (databucket.Scope, error) {
	d := directories[kind]
	found, err := a.column(ctx, "SELECT CONCAT('"+kind.String()+":', "+d.id+") FROM "+d.table+" WHERE name = ? ORDER BY "+d.id+" LIMIT 10", name)
	switch {
	case sqlconn.ServerError(err, sqlconn.NoTable):
		err = errors.New("names need EQEmu's " + d.table + " table, which this database lacks; give the id")
	case err != nil:
	case len(found) == 0:
		err = errors.New(d.table + " has no such name")
	case len(found) > 1:
		err = errors.New("that is the name of " + strings.Join(found, ", ") + "; give the id")
	default:
		return databucket.ParseScope(found[0])
	}
	return databucket.Scope{}, fmt.Errorf("%s %q: %w", kind, name, err)
}

// lookUp returns an owner's name, and whether its kind's table is there to say.
func (a *app) lookUp(ctx context.Context, scope databucket.Scope) (names []string, known bool, err error) {
	d, ok := directories[scope.Kind()]
	if !ok {
		return nil, false, nil
	}
	names, err = a.column(ctx, fmt.Sprintf("SELECT COALESCE(name, '') FROM %s WHERE %s = %d", d.table, d.id, scope.ID()))
	if sqlconn.ServerError(err, sqlconn.NoTable) {
		return nil, false, nil
	}
	return names, err == nil, err
}

// nameOf returns the name for --names, or "" if there is none.
func (a *app) nameOf(ctx context.Context, scope databucket.Scope) (string, error) {
	if name, ok := a.knownNames[scope]; ok || !a.names {
		return name, nil
	}
	if a.knownNames == nil || len(a.knownNames) == 100_000 {
		a.knownNames = map[databucket.Scope]string{}
	}
	names, _, err := a.lookUp(ctx, scope)
	a.knownNames[scope] = strings.Join(names, "")
	return a.knownNames[scope], err
}

// warnIfNobody is for a write. An account that may not look gets no warning.
func (a *app) warnIfNobody(ctx context.Context, scope databucket.Scope) {
	if names, known, _ := a.lookUp(ctx, scope); known && len(names) == 0 {
		a.progress.note("warning: %s is not in %s", scope, directories[scope.Kind()].table)
	}
}

// scopesWhere returns the owners of the rows that match.
func (a *app) scopesWhere(ctx context.Context, where string, args ...any) ([]databucket.Scope, error) {
	var rows []owners.Row
	err := a.db.SelectContext(ctx, &rows, "SELECT DISTINCT "+owners.Columns+" FROM data_buckets WHERE "+where+" ORDER BY "+owners.Columns, args...)
	scopes := make([]databucket.Scope, len(rows))
	for i, r := range rows {
		scopes[i] = r.Scope()
	}
	return scopes, err
}

// completeScope is the shell completion of a command that takes a scope first.
func completeScope(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return []string{"global", "client:", "bot:", "npc:", "account:", "zone:"}, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
