package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/sqlconn"
)

// ErrNoSuchName reports a name that no owner has.
var ErrNoSuchName = errors.New("no such name")

// A directory is one of EQEmu's tables of owners.
type directory struct {
	table, id string
	// fields has an expression for the fields of an owner that the table knows.
	fields map[string]string
}

var directories = map[databucket.Kind]directory{
	databucket.KindClient: {"character_data", "id", map[string]string{
		"name": "COALESCE(name, '')", "parent": "COALESCE(account_id, 0)", "ingame": "COALESCE(ingame, 0) <> 0", "deleted": "deleted_at IS NOT NULL",
	}},
	databucket.KindBot:     {"bot_data", "bot_id", map[string]string{"name": "COALESCE(name, '')", "parent": "COALESCE(owner_id, 0)"}},
	databucket.KindAccount: {"account", "id", map[string]string{"name": "COALESCE(name, '')"}},
	databucket.KindZone: {"instance_list", "id", map[string]string{
		"parent": "zone", "started": "start_time", "deleted": "never_expires = 0 AND start_time + duration < UNIX_TIMESTAMP()",
	}},
}

// namedKinds are those whose owners have names.
var namedKinds = []databucket.Kind{databucket.KindClient, databucket.KindBot, databucket.KindAccount}

// ownerColumns has the column of data_buckets with each kind's id.
var ownerColumns = map[databucket.Kind]string{
	databucket.KindClient: "character_id", databucket.KindBot: "bot_id", databucket.KindNPC: "npc_id",
	databucket.KindAccount: "account_id", databucket.KindZone: "zone_id",
}

// An owner is a row of a directory.
type owner struct {
	ID      uint64
	Name    string
	Parent  uint64 // a character's account, a bot's character, or an instance's zone
	InGame  bool
	Deleted bool  // a character that can be undeleted, or an instance whose time is over
	Started int64 // when an instance began
}

// The numbers of the servers' errors that have a meaning here.
const (
	errNoColumn        = 1054
	errTableDenied     = 1142
	errColumnDenied    = 1143
	errCollationsMixed = 1267
	errCannotConvert   = 3854
	errCannotCoerce    = 3988
)

var columnInError = regexp.MustCompile(`column '(\w+)'`)

// owners returns the rows that meet a condition. A field whose column the table
// lacks is zero, because games that are not EQEmu have only some of them.
func (d directory) owners(ctx context.Context, db *sqlconn.Client, where string, args ...any) ([]owner, error) {
	fields := maps.Clone(d.fields)
	for {
		query := "SELECT " + d.id + " AS id"
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			query += ", " + fields[name] + " AS " + name
		}
		found, err := sqlconn.Select[owner](ctx, db, query+" FROM "+d.table+" WHERE "+where, args...)
		if !sqlconn.ServerError(err, errNoColumn, errColumnDenied) {
			return found, err
		}
		before, column := len(fields), columnInError.FindStringSubmatch(err.Error())
		maps.DeleteFunc(fields, func(_, expression string) bool { return column != nil && strings.Contains(expression, column[1]) })
		if len(fields) == before {
			return nil, err
		}
	}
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
			rows, err := d.owners(ctx, a.DB, d.id+" IN "+idList(part, directoryID))
			if sqlconn.ServerError(err, sqlconn.NoTable) {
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

// Names returns the names of those owners that have one.
func (a *Admin) Names(ctx context.Context, scopes ...databucket.Scope) (map[databucket.Scope]string, error) {
	named := slices.DeleteFunc(slices.Clone(scopes), func(s databucket.Scope) bool { return !slices.Contains(namedKinds, s.Kind()) })
	found, err := a.lookUp(ctx, named...)
	names := map[databucket.Scope]string{}
	for scope, o := range found {
		if o != nil {
			names[scope] = o.Name
		}
	}
	return names, err
}

// HasNames reports whether the database has EQEmu's table of characters.
func (a *Admin) HasNames(ctx context.Context) (bool, error) {
	found, err := a.lookUp(ctx, databucket.Client(1))
	return len(found) > 0, err
}

// A Namer looks up one name at a time, and remembers many. It is for one goroutine.
type Namer struct {
	admin *Admin
	known map[databucket.Scope]string
}

// mostRemembered bounds the maps that spare queries.
const mostRemembered = 100_000

// NewNamer returns a Namer for one listing.
func (a *Admin) NewNamer() *Namer { return &Namer{a, map[databucket.Scope]string{}} }

// Name returns an owner's name, or "". A nil Namer knows none.
func (n *Namer) Name(ctx context.Context, scope databucket.Scope) (string, error) {
	if n == nil {
		return "", nil
	}
	if name, ok := n.known[scope]; ok {
		return name, nil
	}
	names, err := n.admin.Names(ctx, scope)
	if err != nil {
		return "", err
	}
	if len(n.known) == mostRemembered {
		clear(n.known)
	}
	n.known[scope] = names[scope]
	return names[scope], nil
}

// A nameError reports a name that gives no single owner.
type nameError struct{ error }

func (e nameError) Unwrap() error { return e.error }

func (a *Admin) findOwner(ctx context.Context, kind databucket.Kind, name string) (databucket.Scope, error) {
	d := directories[kind]
	rows, err := d.owners(ctx, a.DB, "name = ? ORDER BY "+d.id+" LIMIT 10", name)
	var found []string
	for _, o := range rows {
		found = append(found, fmt.Sprintf("%s:%d", kind, o.ID))
	}
	switch {
	case sqlconn.ServerError(err, sqlconn.NoTable):
		err = nameError{errors.New("names need EQEmu's " + d.table + " table, which this database lacks; give the id")}
	case err != nil && !sqlconn.ServerError(err, errCollationsMixed, errCannotConvert, errCannotCoerce): // the column cannot hold such a name
	case len(found) == 0:
		err = nameError{fmt.Errorf("%s has %w", d.table, ErrNoSuchName)}
	case len(found) > 1:
		err = nameError{errors.New("that is the name of " + strings.Join(found, ", ") + "; give the id")}
	default:
		return databucket.ParseScope(found[0])
	}
	return databucket.Scope{}, fmt.Errorf("%s %.70q: %w", kind, name, err)
}
