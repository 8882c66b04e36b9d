package admin

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A directory is one of EQEmu's tables of owners.
type directory struct {
	table, id string
	fields    []field
}

// A field is an expression for one of an owner's fields, and the columns that it needs.
type field struct{ name, expression, columns string }

var nameField = field{"name", "COALESCE(name, '')", "name"}

var directories = map[databucket.Kind]directory{
	databucket.KindClient: {"character_data", "id", []field{
		nameField,
		{"parent", "COALESCE(account_id, 0)", "account_id"},
		{"deleted", "deleted_at IS NOT NULL", "deleted_at"},
		// ingame is cleared at a player's first zone change. EQEmu's own test is last_login, which each save renews.
		{"ingame", "COALESCE(ingame, 0) <> 0", "ingame"},
		{"saved", "COALESCE(last_login, 0) > UNIX_TIMESTAMP() - 600", "last_login"},
	}},
	databucket.KindBot:     {"bot_data", "bot_id", []field{nameField, {"parent", "COALESCE(owner_id, 0)", "owner_id"}}},
	databucket.KindAccount: {"account", "id", []field{nameField}},
	databucket.KindZone: {"instance_list", "id", []field{
		{"parent", "zone", "zone"},
		{"started", "start_time", "start_time"},
		{"deleted", "never_expires = 0 AND start_time + duration < UNIX_TIMESTAMP()", "never_expires start_time duration"},
	}},
}

// namedKinds are those whose owners have names.
var namedKinds = []databucket.Kind{databucket.KindClient, databucket.KindBot, databucket.KindAccount}

// An owner is a row of a directory.
type owner struct {
	ID            uint64
	Name          string
	Parent        uint64 // a character's account, a bot's character, or an instance's zone
	InGame, Saved bool
	Deleted       bool  // a character or bot that can be undeleted, or an instance whose time is over
	Started       int64 // when an instance began
}

func (o owner) playing() bool { return o.InGame || o.Saved }

func (o owner) livingName() string { return livingName(o.Name) }

// deletedSuffix is what EQEmu adds to the name of a character or bot that it deletes.
var deletedSuffix = regexp.MustCompile(`(?i)-deleted-\d+$`)

func livingName(name string) string { return deletedSuffix.ReplaceAllString(name, "") }

// The numbers of the servers' errors that have a meaning here.
const (
	errNoColumn        = 1054
	errColumnDenied    = 1143
	errCollationsMixed = 1267
	errCannotConvert   = 3854
	errCannotCoerce    = 3988
)

// cannotRead reports a table or a column that is not there, or not for this account.
// The server does not tell an account with grants on single tables which it is.
func cannotRead(err error) bool {
	return sqlconn.MissingTable(err) || sqlconn.ServerError(err, errNoColumn, errColumnDenied)
}

// cannotHold reports text that a column cannot hold, so that no row has it.
func cannotHold(err error) bool {
	return sqlconn.ServerError(err, errCollationsMixed, errCannotConvert, errCannotCoerce)
}

// owners returns the rows that meet a condition. A field whose columns cannot be
// read is zero, because older servers and other games have only some of them.
func (d directory) owners(ctx context.Context, db *sqlconn.Client, where string, args ...any) ([]owner, error) {
	found, err := d.read(ctx, db, where, args)
	if !sqlconn.ServerError(err, errNoColumn, errColumnDenied, sqlconn.TableDenied) {
		return found, err
	}
	columns, columnsErr := sqlconn.Select[string](ctx, db,
		"SELECT LOWER(column_name) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?", d.table)
	if len(columns) == 0 {
		return nil, cmp.Or(columnsErr, err)
	}
	d.fields = slices.DeleteFunc(slices.Clone(d.fields), func(f field) bool {
		return slices.ContainsFunc(strings.Fields(f.columns), func(column string) bool { return !slices.Contains(columns, column) })
	})
	return d.read(ctx, db, where, args)
}

func (d directory) read(ctx context.Context, db *sqlconn.Client, where string, args []any) ([]owner, error) {
	query := "SELECT " + d.id + " AS id"
	for _, f := range d.fields {
		query += ", " + f.expression + " AS " + f.name
	}
	found, err := sqlconn.Select[owner](ctx, db, query+" FROM "+d.table+" WHERE "+where, args...)
	for i, o := range found {
		found[i].Deleted = o.Deleted || deletedSuffix.MatchString(o.Name)
	}
	return found, err
}

// directoryID returns the id under which a directory has a scope's owner, or 0 if none can.
func directoryID(scope databucket.Scope) uint64 {
	switch scope.Kind() {
	case databucket.KindZone:
		return uint64(scope.InstanceID())
	case databucket.KindNPC:
		return 0
	default:
		return scope.ID()
	}
}

// lookUp finds the scopes' owners, in one query for each kind and thousand. A
// scope maps to nil if its owner is gone, and is left out if no table can say.
func (a *Admin) lookUp(ctx context.Context, scopes ...databucket.Scope) (map[databucket.Scope]*owner, error) {
	byKind := map[databucket.Kind][]databucket.Scope{}
	for _, scope := range scopes {
		if directoryID(scope) != 0 {
			byKind[scope.Kind()] = append(byKind[scope.Kind()], scope)
		}
	}
	found := map[databucket.Scope]*owner{}
	for kind, all := range byKind {
		d := directories[kind]
		for part := range slices.Chunk(all, 1000) {
			rows, err := d.owners(ctx, a.db, d.id+" IN "+idList(part, directoryID))
			if cannotRead(err) {
				break
			}
			if err != nil {
				return nil, fmt.Errorf("reading %s: %w", d.table, err)
			}
			byID := map[uint64]*owner{}
			for i := range rows {
				byID[rows[i].ID] = &rows[i]
			}
			for _, scope := range part {
				o := byID[directoryID(scope)]
				if kind == databucket.KindZone && o != nil && o.Parent != 0 && o.Parent != scope.ID() {
					o = nil // the id has gone to an instance of another zone
				}
				found[scope] = o
			}
		}
	}
	return found, nil
}

func idList[T any](items []T, id func(T) uint64) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = strconv.FormatUint(id(item), 10)
	}
	return "(" + strings.Join(texts, ", ") + ")"
}
