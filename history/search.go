package history

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A Filter chooses records. The zero Filter has them all.
type Filter struct {
	// Scope is one owner. Without it, Kind is every owner of a kind.
	Scope databucket.Scope
	Kind  databucket.Kind
	// Key is compared as the table compares keys. "pop.flags.air" is a row with
	// that key, and also the changes to the path flags.air in the row pop.
	// {n} or {id} stands for any number, as in "{id}-god_vxed".
	Key string
	// Since leaves out the records up to and at this time, and Until those after it.
	Since, Until time.Time

	// Player is in place of Scope and Kind.
	Player *Player
	// Prefix is the start of a row's key.
	Prefix string
	// Who is "author:NAME", or "account:USER" or "account:USER@HOST" for what a database
	// account wrote with no author. A bare name is either. One that is both is an [*AmbiguousWriterError].
	Who       string
	Operation int64
}

// A Player is the buckets of one player, wherever quests keep them.
type Player struct {
	// Scopes are the client and its bots.
	Scopes []databucket.Scope
	// Keys are patterns for global keys, such as "42-*" and "*_Soandso". The only
	// wildcard is *. One that begins and ends with it cannot use an index.
	Keys []string
	// Globals are global keys, with no wildcard. Use them for a choice that must be exact.
	Globals []string
}

// A condition is a piece of SQL, with its arguments.
type condition struct {
	sql  string
	args []any
}

func (c condition) and(sql string, args ...any) condition {
	return condition{c.sql + " AND " + sql, slices.Concat(c.args, args)}
}

func (c condition) with(other condition) condition { return c.and(other.sql, other.args...) }

func anyOf(conditions []condition) condition {
	all := condition{sql: "FALSE"}
	for _, c := range conditions {
		all = condition{all.sql + " OR " + c.sql, append(all.args, c.args...)}
	}
	return condition{"(" + all.sql + ")", all.args}
}

// A branch is the records that one index finds.
type branch struct {
	index string // "" leaves the choice to the server
	condition
}

// A search is a Filter in SQL: the records of any branch that also match where.
type search struct {
	collation string // of the keys in data_buckets
	branches  []branch
	where     condition
	// path is that of a nested key, from the first dot on. SQL chooses all the
	// records of its row, and [search.has] tells which of them changed it.
	path         string
	paths        *regexp.Regexp // if path has marks for numbers
	since, until time.Time      // which where has too
}

func (h *History) search(ctx context.Context, f Filter) (s search, err error) {
	if err := f.check(); err != nil {
		return s, err
	}
	if err := h.checkFormat(ctx); err != nil {
		return s, err
	}
	switch s.collation, err = layout.KeyCollation(ctx, h.db); s.collation {
	case "": // the records can outlive the table
		s.collation = "utf8mb4_general_ci"
	case "binary":
		s.collation = "utf8mb4_bin"
	}
	if err != nil {
		return s, err
	}
	s.where, s.since, s.until = condition{sql: isRecord}, f.Since, f.Until
	if !f.Since.IsZero() {
		s.where = s.where.and("at > ?", sqlTime(f.Since))
	}
	if !f.Until.IsZero() {
		s.where = s.where.and("at <= ?", sqlTime(f.Until))
	}
	if dot := strings.IndexByte(f.Key, '.'); dot > 0 {
		s.where, s.path = s.where.with(anyOf([]condition{s.keyFits(f.Key), s.keyFits(f.Key[:dot])})), f.Key[dot:]
		if s.paths, err = pathsFitting(f.Key[dot+1:]); err != nil {
			return s, err
		}
	} else if f.Key != "" {
		s.where = s.where.with(s.keyFits(f.Key))
	}
	if f.Prefix != "" {
		s.where = s.where.with(s.keyLike(sqlconn.Prefix(f.Prefix)))
	}

	selection := owners.Selection{Scope: f.Scope, Kind: f.Kind}
	s.branches = []branch{{"", condition{sql: selection.Where()}}}
	if selection.One() {
		s.branches[0].index = "by_owner"
	}
	if f.Operation != 0 {
		s.where, s.branches[0].index = s.where.and("operation = ?", f.Operation), cmp.Or(s.branches[0].index, "by_operation")
	}
	if f.Player != nil {
		s.branches = s.branchesOf(*f.Player)
	}
	if f.Who != "" {
		return h.byWriter(ctx, s, f.Who)
	}
	return s, nil
}

func (f Filter) check() error {
	if f.Player == nil {
		return nil
	}
	if f.Scope != (databucket.Scope{}) || f.Kind != 0 {
		return invalid("the filter has both a player and a scope or kind")
	}
	for _, scope := range f.Player.Scopes {
		if scope.ID() == 0 { // in SQL that would be every record, or every global one
			return invalid("%w: %s cannot be a player's", databucket.ErrInvalidScope, scope)
		}
	}
	for _, pattern := range f.Player.Keys {
		if strings.Trim(pattern, "*") == "" {
			return invalid("the pattern %q does not name a player", pattern)
		}
	}
	return nil
}

func (s search) branchesOf(p Player) []branch {
	var branches []branch
	for _, scope := range p.Scopes {
		branches = append(branches, branch{"by_owner", condition{sql: owners.Selection{Scope: scope}.Where()}})
	}
	global := condition{sql: owners.Selection{Scope: databucket.Global()}.Where()}
	// In groups, because the server tries each key of a group on each record that it finds.
	for keys := range slices.Chunk(p.Globals, 100) {
		var heads []any
		var exact []condition
		for _, key := range keys {
			heads, exact = append(heads, key), append(exact, s.keyIs(key))
		}
		branches = append(branches, branch{"by_key_head", global.and("key_head IN ("+strings.Repeat(", "+keyHeadOf, len(keys))[len(", "):]+")", heads...).with(anyOf(exact))})
	}
	var unindexed []condition
	for _, pattern := range p.Keys {
		parts := strings.Split(pattern, "*")
		head, tail := keyEnd([]byte(parts[0]), false), keyEnd([]byte(parts[len(parts)-1]), true)
		matches := global.with(s.keyLike(likePattern(parts)))
		if head+tail == "" {
			unindexed = append(unindexed, matches)
			continue
		}
		var indexes []string
		for _, end := range []struct{ column, text string }{{"key_head", head}, {"key_tail", tail}} {
			if end.text != "" {
				indexes, matches = append(indexes, "by_"+end.column), matches.and(end.column+sqlconn.HasPrefix, sqlconn.Prefix(end.text))
			}
		}
		branches = append(branches, branch{strings.Join(indexes, ", "), matches})
	}
	if len(unindexed) > 0 || len(branches) == 0 {
		branches = append(branches, branch{"by_owner", anyOf(unindexed).and(global.sql)})
	}
	return branches
}

// keyHeadOf is the key_head of the global key in its argument.
var keyHeadOf = "LEFT(" + utf8Text + ", " + itoa(keyEndLength) + ") COLLATE utf8mb4_general_ci"

// keyEnd returns what key_head, or key_tail, begins with for a key that has
// this text at that end. It stops where the text is no longer ASCII.
func keyEnd(text []byte, tail bool) string {
	if tail {
		slices.Reverse(text)
	}
	if i := slices.IndexFunc(text, func(c byte) bool { return c >= utf8.RuneSelf }); i >= 0 {
		text = text[:i]
	}
	return string(text[:min(len(text), keyEndLength)])
}

// using returns the search with one index for all its branches.
func (s search) using(index string) search {
	conditions := make([]condition, len(s.branches))
	for i, b := range s.branches {
		conditions[i] = b.condition
	}
	s.branches = []branch{{index, anyOf(conditions)}}
	return s
}

// and returns the search with a further condition.
func (s search) and(sql string, args ...any) search {
	s.where = s.where.and(sql, args...)
	return s
}

// from returns the FROM and WHERE clauses for the records, and then order, which
// is empty or an ORDER BY of id with a LIMIT.
func (s search) from(order string) (string, []any) {
	var clauses []string
	var args []any
	for _, b := range s.branches {
		hint := ""
		if b.index != "" {
			hint = " FORCE INDEX (" + b.index + ")"
		}
		clauses = append(clauses, " FROM "+table+hint+" WHERE "+b.sql+" AND "+s.where.sql+order)
		args = slices.Concat(args, b.args, s.where.args)
	}
	if len(clauses) == 1 {
		return clauses[0], args
	}
	const each = "(SELECT id AS chosen_id"
	return " FROM (" + each + strings.Join(clauses, ") UNION "+each) + ")) AS chosen STRAIGHT_JOIN " + table + " ON id = chosen_id" + order, args
}
