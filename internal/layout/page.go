package layout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
)

// KeyIndex is the table, read by its unique index.
const KeyIndex = "data_buckets FORCE INDEX (`keys`)"

// A Range is some rows in an order that an index serves. It is read a page at a
// time, each from where the last one ended, so no connection is held in between.
type Range struct {
	Where string
	Args  []any
	Order string

	from string
	// after returns the condition for the rows that follow a position.
	after func(Position) (string, []any)
}

// A Position is the last row that was read. In JSON it can be a cursor.
type Position struct {
	ID       uint64 `json:"r,omitempty"` // only a range in the order of ids needs it
	Key      []byte `json:"k,omitempty"`
	Owner    uint64 `json:"o,omitempty"`
	Instance uint64 `json:"i,omitempty"`
}

// Position is where the page after this row begins.
func (r *Row) Position() *Position {
	return &Position{r.ID, []byte(r.Key.String), r.Account.V + r.Character + r.NPC + r.Bot + r.Zone, r.Instance}
}

// isAt reports whether p is a row's own position.
func (p *Position) isAt(row Row) bool {
	at := row.Position()
	return bytes.Equal(at.Key, p.Key) && at.Owner == p.Owner && at.Instance == p.Instance && (p.ID == 0 || at.ID == p.ID)
}

// InScope is the condition for one scope's rows.
func InScope(scope core.ScopeID) string {
	terms := strings.Split(core.ScopeColumns, ", ")
	for i, value := range scope.Columns() {
		terms[i] += fmt.Sprint(" = ", value)
	}
	return strings.Join(terms, " AND ")
}

// OfKind is the condition for the rows of every owner of a kind.
func OfKind(kind core.Kind) string {
	var terms []string
	for _, k := range core.ColumnKinds {
		if k == kind {
			terms = append(terms, k.Column()+" > 0")
		} else {
			terms = append(terms, k.Column()+" = 0")
		}
	}
	if kind != core.Zone {
		terms = append(terms, "instance_id = 0")
	}
	return strings.Join(terms, " AND ")
}

// ByKey has one scope's rows, in the order of their keys.
func ByKey(scope core.ScopeID) Range {
	r := Range{Where: InScope(scope), from: "data_buckets", Order: "`key`", after: afterKey}
	if scope.Kind == core.Global || scope.Kind == core.NPC {
		r.from = KeyIndex // the other indexes would read and sort most of the table for each page
	}
	return r
}

// FewGlobals is ByKey for a condition that no index serves, such as the end of a key. Sorting
// an expression keeps the server from walking all keys: it reads only the rows that have no character.
func FewGlobals(condition string, args ...any) Range {
	return Range{Where: OfKind(core.Global), from: "data_buckets", Order: "CONCAT(`key`)", after: afterKey}.And(condition, args...)
}

func afterKey(p Position) (string, []any) { return "`key` > ?", []any{string(p.Key)} }

// ByOwner has a kind's rows in the order of their owners. It must be narrowed to one key.
func ByOwner(kind core.Kind) Range {
	if kind == core.Global {
		return ByKey(core.ScopeID{Kind: kind})
	}
	column := kind.Column()
	r := Range{Where: OfKind(kind), from: KeyIndex, Order: column, after: func(p Position) (string, []any) {
		return column + " >= ? AND (" + column + " > ? OR instance_id > ?)", []any{p.Owner, p.Owner, p.Instance}
	}}
	if kind == core.Zone {
		r.Order += ", instance_id"
	}
	return r
}

// ByID walks the whole table, for the rows that meet a condition.
func ByID(condition string) Range {
	return Range{Where: condition, from: "data_buckets FORCE INDEX (PRIMARY)", Order: "id", after: afterID}
}

// OfInstance has every row with an instance's id, whatever its other columns say.
func OfInstance(id uint16) Range {
	return Range{Where: fmt.Sprint("instance_id = ", id), from: "data_buckets", Order: "id", after: afterID}
}

func afterID(p Position) (string, []any) { return "id > ?", []any{p.ID} }

// And narrows a range.
func (r Range) And(condition string, args ...any) Range {
	r.Where, r.Args = r.Where+" AND "+condition, slices.Concat(r.Args, args)
	return r
}

// Page reads up to limit rows, after a position unless that is nil.
func (r Range) Page(ctx context.Context, from sqlconn.Source, after *Position, limit int) ([]Row, error) {
	if after != nil {
		condition, args := r.after(*after)
		r = r.And(condition, args...)
	}
	rows, err := sqlconn.Select[Row](ctx, from, "SELECT "+RowColumns+" FROM "+r.from+" WHERE "+r.Where+" ORDER BY "+r.Order+" LIMIT "+strconv.Itoa(limit), r.Args...)
	// A key that came back as question marks is before its own row, so the pages might never end.
	if after != nil && slices.ContainsFunc(rows, after.isAt) {
		return nil, errors.New("the connection's character set cannot spell a stored key")
	}
	return rows, err
}
