package history

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/jsontree"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A State is what a bucket contained. The zero State is no bucket.
type State struct {
	Exists  bool
	Value   string
	Expires time.Time // zero: never
}

func stateOf(value sql.NullString, expires sql.NullInt64) State {
	s := State{Exists: expires.Valid, Value: value.String}
	if expires.Int64 != 0 {
		s.Expires = time.Unix(expires.Int64, 0)
	}
	return s
}

// row returns the state as the table has it.
func (s State) row() core.Row {
	switch {
	case !s.Exists:
		return core.NoRow
	case s.Expires.IsZero():
		return core.Stored(s.Value, 0)
	}
	return core.Stored(s.Value, uint32(s.Expires.Unix()))
}

// asOf returns the zero State if s has expired by then.
func (s State) asOf(t time.Time) State {
	if s.row().Expired(t.Unix()) {
		return State{}
	}
	return s
}

// amount reads an integer, and takes an absent bucket for 0.
func (s State) amount() (int64, bool) {
	if !s.Exists {
		return 0, true
	}
	n, err := strconv.ParseInt(s.Value, 10, 64)
	return n, err == nil && itoa(n) == s.Value // 007 is a name, not a number
}

// tree takes an absent bucket for an empty object.
func (s State) tree() *jsontree.Tree {
	if !s.Exists {
		return jsontree.New()
	}
	return jsontree.Parse(s.Value)
}

func samePath(a, b State, path string) bool { return jsontree.SameAt(a.tree(), b.tree(), path) }

// A PathChange is a difference between two JSON objects.
type PathChange struct {
	Path     string // such as "flags.air"
	Old, New State  // without an expiry
}

// Diff returns the paths at which two states differ, in order. It returns nil
// unless each is a JSON object or absent.
func Diff(old, new State) []PathChange {
	before, after := old.tree(), new.tree()
	if !before.IsObject() || !after.IsObject() {
		return nil
	}
	var changes []PathChange
	for _, d := range jsontree.Diff(before, after) {
		changes = append(changes, PathChange{d.Path[1:], State{Exists: d.HasOld, Value: d.Old}, State{Exists: d.HasNew, Value: d.New}})
	}
	return changes
}

// A Record is one change to one row.
type Record struct {
	At       time.Time        // by the database's clock
	Who      string           // the database account and the host it came from
	Scope    databucket.Scope // zero for a row with two owners or a NULL account
	Key      string
	Old, New State

	ID             int64
	Operation      int64  // 0 if the writer named none
	Author, Reason string // empty if the writer named none
	// Undone says that an undo has taken it back, and has not been undone itself.
	Undone bool
}

// IsPurge reports whether it only removed a bucket that had expired. Zones do that
// by themselves, also just before they create the bucket again.
func (r Record) IsPurge() bool { return r.Old.Exists && !r.Old.asOf(r.At).Exists && !r.New.Exists }

var (
	// oldHadExpired is true of a record whose writer found an expired row.
	oldHadExpired = "old_expires > 0 AND old_expires < " + micros("at") + " DIV 1000000"
	isPurge       = "new_expires IS NULL AND " + oldHadExpired
	// foundNoBucket is true of a record whose writer found the row absent or expired.
	foundNoBucket = "(old_expires IS NULL OR " + oldHadExpired + ")"
)

// pageSize is how many records or ids one statement handles.
const pageSize = 500

// Keys and values are read in two ways. To be shown, they come in the
// connection's character set, as the library gives them. To be compared and
// written back, they come as UTF-8, which loses nothing.

func shownColumn(name string) string { return "`" + name + "`" }

func utf8Column(name string) string {
	return "CAST(COALESCE(`" + name + "`, '') AS BINARY) AS `" + name + "`"
}

// utf8Text takes a []byte argument that is UTF-8.
const utf8Text = "CONVERT(? USING utf8mb4)"

// recode replaces each text with the result of a query on its bytes, where the two ways differ.
func (h *History) recode(ctx context.Context, query string, texts ...*string) (err error) {
	for _, text := range texts {
		if h.server.Charset != "utf8mb4" && err == nil && strings.ContainsFunc(*text, func(r rune) bool { return r >= utf8.RuneSelf }) {
			*text, err = one[string](ctx, h.db, query, []byte(*text))
		}
	}
	return err
}

// toShown turns UTF-8 into the connection's character set.
func (h *History) toShown(ctx context.Context, texts ...*string) error {
	return h.recode(ctx, "SELECT "+utf8Text, texts...)
}

// toUTF8 is the opposite of toShown.
func (h *History) toUTF8(ctx context.Context, texts ...*string) error {
	return h.recode(ctx, "SELECT CAST(CONVERT(CONVERT(? USING "+h.server.Charset+") USING utf8mb4) AS BINARY)", texts...)
}

// read returns the records that the clauses choose. text is shownColumn or utf8Column.
func read(ctx context.Context, db sqlconn.Source, text func(string) string, clauses string, args ...any) ([]Record, error) {
	return readWith(ctx, db, text, "FALSE", clauses, args...)
}

// readWith is read with an expression for Undone.
func readWith(ctx context.Context, db sqlconn.Source, text func(string) string, undone, clauses string, args ...any) ([]Record, error) {
	rows, err := sqlconn.Select[struct {
		owners.Row
		ID, At, Operation        int64
		Who, Key, Author, Reason string
		Undone                   bool
		OldValue                 sql.NullString `db:"old_value"`
		NewValue                 sql.NullString `db:"new_value"`
		OldExpires               sql.NullInt64  `db:"old_expires"`
		NewExpires               sql.NullInt64  `db:"new_expires"`
	}](ctx, db, "SELECT id, "+micros("at")+" AS at, who, "+owners.Columns+", old_expires, new_expires, "+
		text("key")+", "+text("old_value")+", "+text("new_value")+
		", COALESCE(operation, 0) AS operation, "+undone+" AS undone, "+utf8Column("author")+", "+utf8Column("reason")+clauses, args...)
	records := make([]Record, len(rows))
	for i, r := range rows {
		records[i] = Record{
			At: time.UnixMicro(r.At), Who: r.Who, Scope: r.Scope(), Key: r.Key, Old: stateOf(r.OldValue, r.OldExpires), New: stateOf(r.NewValue, r.NewExpires),
			ID: r.ID, Operation: r.Operation, Author: r.Author, Reason: r.Reason, Undone: r.Undone,
		}
	}
	return records, err
}

func withIDs(ids []int64) string {
	return " FROM " + table + " FORCE INDEX (PRIMARY) WHERE " + idIn(ids) + " AND " + isRecord + " ORDER BY id"
}

// readByID returns those of some records that history has, as UTF-8.
func readByID(ctx context.Context, db sqlconn.Source, ids []int64) (map[int64]Record, error) {
	records, err := read(ctx, db, utf8Column, withIDs(ids))
	byID := make(map[int64]Record, len(records))
	for _, r := range records {
		byID[r.ID] = r
	}
	return byID, err
}

// readExactly is readByID for records that must all still be there.
func readExactly(ctx context.Context, db sqlconn.Source, ids []int64) (map[int64]Record, error) {
	byID, err := readByID(ctx, db, ids)
	if err == nil && slices.ContainsFunc(ids, func(id int64) bool { return byID[id].ID == 0 }) {
		err = errPruned
	}
	return byID, err
}

// A chain is a record, the record that undid it, the record that undid that, and so on.
type chain struct {
	last   int64
	undone bool // the first record is, because the chain has an even length
}

// linkID gives the id of the row that says what undid a record, and the other way round.
func linkID(id int64) int64 { return -1 - id }

// chainsOf returns the chain that begins at each of some records.
func chainsOf(ctx context.Context, db sqlconn.Source, ids []int64) (map[int64]chain, error) {
	undoneBy := map[int64]int64{}
	for open := ids; len(open) > 0; {
		var next []int64
		for part := range slices.Chunk(open, pageSize) {
			wanted := make([]int64, len(part))
			for i, id := range part {
				wanted[i] = linkID(id)
			}
			links, err := sqlconn.Select[struct{ ID, Undoer int64 }](ctx, db, "SELECT id, new_value AS undoer FROM "+table+" WHERE "+idIn(wanted))
			if err != nil {
				return nil, err
			}
			for _, link := range links {
				if _, known := undoneBy[linkID(link.ID)]; !known && link.Undoer > linkID(link.ID) {
					undoneBy[linkID(link.ID)], next = link.Undoer, append(next, link.Undoer)
				}
			}
		}
		open = next
	}
	chains := make(map[int64]chain, len(ids))
	for _, id := range ids {
		c := chain{last: id}
		for undoneBy[c.last] != 0 {
			c = chain{undoneBy[c.last], !c.undone}
		}
		chains[id] = c
	}
	return chains, nil
}
