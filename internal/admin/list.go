package admin

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/when"
	"github.com/databucket/databucket/internal/words"
)

// A Query chooses live buckets.
type Query struct {
	Target   Target
	Key      string // a whole row's, so a dot does not nest
	Prefix   string // of the key
	Contains string // in the key or the value, in either case
	Living   bool   // leaves out owners that are deleted or gone

	expiredToo bool
	instance   uint16
}

// A Page is some buckets of a query.
type Page struct {
	Buckets []databucket.Bucket
	Odd     []string // describes the rows among them that no scope and key can name
	Next    string   // the cursor of the next page, or "" after the last
}

const (
	pageSize   = 500
	rowColumns = "id, `key`, " + owners.Columns + ", value, expires"
	byKey      = "data_buckets FORCE INDEX (`keys`)"
)

// A storedRow receives rowColumns.
type storedRow struct {
	layout.ScopeRow
	ID      uint64
	Key     sql.NullString
	Value   sql.NullString
	Expires sql.NullInt64
}

func (r *storedRow) fields() []any {
	return []any{&r.ID, &r.Key, &r.Account, &r.Character, &r.NPC, &r.Bot, &r.Zone, &r.Instance, &r.Value, &r.Expires}
}

// bucket fails for a row that no scope and key can name.
func (r *storedRow) bucket() (databucket.Bucket, error) {
	b := databucket.Bucket{Key: r.Key.String, Value: r.Value.String, Expires: when.FromUnix(r.Expires.Int64)}
	if _, err := r.Owner(); err != nil {
		return b, fmt.Errorf("row %d, key %q: %w: %w", r.ID, b.Key, databucket.ErrInvalidScope, err)
	}
	b.Scope = owners.Row{Account: r.Account, Character: r.Character, NPC: r.NPC, Bot: r.Bot, Zone: uint16(r.Zone), Instance: uint16(r.Instance)}.Scope()
	if b.Key == "" {
		return b, fmt.Errorf("row %d, of %s: %w: it is empty or NULL", r.ID, b.Scope, databucket.ErrInvalidKey)
	}
	return b, nil
}

// A section is a part of a query that one index serves.
type section struct {
	from, where string
	args        []any
	order       string
	// after returns the condition for the rows that follow a position.
	after func(position) (string, []any)
}

// A position is a cursor: the last row that was read.
type position struct {
	Section  int    `json:"s,omitempty"`
	ID       uint64 `json:"r,omitempty"` // 0 before the section's first row
	Key      []byte `json:"k,omitempty"`
	Owner    uint64 `json:"o,omitempty"`
	Instance uint64 `json:"i,omitempty"`
}

var allKinds = []databucket.Kind{databucket.KindGlobal, databucket.KindClient, databucket.KindBot, databucket.KindNPC, databucket.KindAccount, databucket.KindZone}

func (t Target) kinds() []databucket.Kind {
	if t.Kind != 0 {
		return []databucket.Kind{t.Kind}
	}
	return allKinds
}

// ofOwner reads one scope in the order of its keys.
func ofOwner(scope databucket.Scope) section {
	s := section{from: "data_buckets", where: owners.Selection{Scope: scope}.Where(), order: "`key`"}
	if scope.Kind() == databucket.KindGlobal || scope.Kind() == databucket.KindNPC {
		s.from = byKey // the other indexes would read and sort most of the table for each page
	}
	s.after = func(p position) (string, []any) { return "`key` > ?", []any{string(p.Key)} }
	return s
}

// holders reads the owners of a kind that have one key, in the order of their ids.
func holders(kind databucket.Kind) section {
	if kind == databucket.KindGlobal {
		return ofOwner(databucket.Global())
	}
	column := ownerColumns[kind]
	s := section{from: byKey, where: owners.Selection{Kind: kind}.Where(), order: column}
	if kind == databucket.KindZone {
		s.order += ", instance_id"
	}
	s.after = func(p position) (string, []any) {
		return column + " >= ? AND (" + column + " > ? OR instance_id > ?)", []any{p.Owner, p.Owner, p.Instance}
	}
	return s
}

// globalsOf reads the global keys that name a player.
func globalsOf(t Target) section {
	s := ofOwner(databucket.Global())
	condition, args := t.keyCondition()
	// No index finds the end of a key. Sorting an expression keeps the server from
	// walking the index of all keys: it reads only the rows that have no character.
	s.from, s.where, s.args, s.order = "data_buckets", s.where+" AND "+condition, args, "CONCAT(`key`)"
	return s
}

func (q Query) sections() (sections []section) {
	switch t := q.Target; {
	case t.Player != nil:
		for _, scope := range t.playerScopes() {
			sections = append(sections, ofOwner(scope))
		}
		sections = append(sections, globalsOf(t))
	case t.One():
		sections = append(sections, ofOwner(t.Scope))
	case q.Key != "":
		for _, kind := range t.kinds() {
			sections = append(sections, holders(kind))
		}
	default:
		s := section{from: "data_buckets FORCE INDEX (PRIMARY)", where: t.Where(), order: "id"}
		if q.instance != 0 {
			s.from, s.where = "data_buckets", fmt.Sprint("instance_id = ", q.instance)
		}
		s.after = func(p position) (string, []any) { return "id > ?", []any{p.ID} }
		sections = append(sections, s)
	}
	for i := range sections {
		s := &sections[i]
		if q.Key != "" {
			s.where, s.args = s.where+" AND `key` = ?", append(s.args, q.Key)
		}
		if q.Prefix != "" {
			s.where, s.args = s.where+" AND `key`"+sqlconn.HasPrefix, append(s.args, sqlconn.Prefix(q.Prefix))
		}
		if q.expiredToo { // but for those with no key, which only a purge reaches
			s.where += " AND (LENGTH(`key`) > 0 OR NOT " + isExpired + ")"
		} else {
			s.where += " AND NOT " + isExpired
		}
	}
	return sections
}

// checkKeys refuses text that no key of the table can have. Empty text passes.
func (a *Admin) checkKeys(ctx context.Context, keys ...string) error {
	if err := a.CheckTable(ctx); err != nil {
		return err
	}
	for _, key := range keys {
		if err := a.store.Check(databucket.Bucket{Scope: databucket.Global(), Key: cmp.Or(key, "-")}); err != nil {
			return refusal(keyError{err})
		}
	}
	return nil
}

// A keyError leaves out the scope under which a key was tried.
type keyError struct{ error }

func (e keyError) Error() string { return strings.TrimPrefix(words.Cause(e.error), "global ") }
func (e keyError) Unwrap() error { return e.error }

// Page returns up to limit buckets, from a cursor that is "" at first. A player's
// come in the order client, bots, account, global keys. It is no snapshot.
func (a *Admin) Page(ctx context.Context, q Query, cursor string, limit int) (page Page, err error) {
	var at position
	if cursor != "" {
		text, err := base64.RawURLEncoding.DecodeString(cursor)
		if err != nil || json.Unmarshal(text, &at) != nil || at.Section < 0 {
			return page, refusal(errors.New("that is no cursor of a list; start at its first page"))
		}
	}
	if limit < 1 {
		return page, fmt.Errorf("a page cannot have %d buckets", limit)
	}
	if err := a.checkKeys(ctx, q.Key, q.Prefix); err != nil {
		return page, err
	}
	if err := a.checkLiving(ctx, q); err != nil {
		return page, err
	}
	// It reads a row more than the page has room for, to learn whether another page follows.
	batch := limit + 1
	if q.Contains != "" || q.Living {
		batch = max(batch, pageSize)
	}
	for sections := q.sections(); at.Section < len(sections); {
		rows, err := a.readSection(ctx, sections[at.Section], at, batch)
		if err != nil {
			return Page{}, err
		}
		wanted, err := a.filter(ctx, q, rows)
		if err != nil {
			return Page{}, err
		}
		for _, row := range rows {
			if b, oddity := row.bucket(); oddity != nil || wanted(b) {
				if len(page.Buckets)+len(page.Odd) == limit {
					text, err := json.Marshal(at)
					page.Next = base64.RawURLEncoding.EncodeToString(text)
					return page, err
				}
				if oddity != nil {
					page.Odd = append(page.Odd, oddity.Error())
				} else {
					page.Buckets = append(page.Buckets, b)
				}
			}
			at = position{at.Section, row.ID, []byte(row.Key.String), row.Account.V + row.Character + row.NPC + row.Bot + row.Zone, row.Instance}
		}
		if len(rows) < batch {
			at = position{Section: at.Section + 1}
		}
	}
	return page, nil
}

func (a *Admin) readSection(ctx context.Context, s section, at position, limit int) ([]storedRow, error) {
	if at.ID != 0 {
		condition, args := s.after(at)
		s.where, s.args = s.where+" AND "+condition, append(slices.Clip(s.args), args...)
	}
	rows, err := sqlconn.Select[storedRow](ctx, a.db, "SELECT "+rowColumns+" FROM "+s.from+" WHERE "+s.where+" ORDER BY "+s.order+" LIMIT "+strconv.Itoa(limit), s.args...)
	if slices.ContainsFunc(rows, func(r storedRow) bool { return r.ID == at.ID && r.Key.String == string(at.Key) }) {
		return nil, errors.New("the connection's character set cannot spell a stored key")
	}
	return rows, err
}

// filter returns the part of a query that SQL does not do, for some rows.
func (a *Admin) filter(ctx context.Context, q Query, rows []storedRow) (func(databucket.Bucket) bool, error) {
	var scopes []databucket.Scope
	for i := 0; q.Living && i < len(rows); i++ {
		b, _ := rows[i].bucket() // an odd row has no owner to look up
		scopes = append(scopes, b.Scope)
	}
	found, err := a.lookUp(ctx, scopes...)
	text := strings.ToLower(q.Contains)
	return func(b databucket.Bucket) bool {
		return q.Target.Has(b.Scope, b.Key) && !isDead(found, b.Scope) && (text == "" || strings.Contains(strings.ToLower(b.Key), text) || strings.Contains(strings.ToLower(b.Value), text))
	}, err
}

func isDead(found map[databucket.Scope]*owner, scope databucket.Scope) bool {
	o, known := found[scope]
	return known && (o == nil || o.Deleted)
}

func (a *Admin) checkLiving(ctx context.Context, q Query) error {
	if !q.Living {
		return nil
	}
	if has, err := a.HasNames(ctx); has || err != nil {
		return err
	}
	return refusal(errors.New("only EQEmu's character_data table says who is living, and this database lacks it"))
}

// Buckets yields all the pages of a query, and holds no connection in between.
// It tells odd, unless that is nil, of each row that no scope and key can name.
func (a *Admin) Buckets(ctx context.Context, q Query, odd func(string)) iter.Seq2[databucket.Bucket, error] {
	return func(yield func(databucket.Bucket, error) bool) {
		for cursor := ""; ; {
			page, err := a.Page(ctx, q, cursor, pageSize)
			if err != nil {
				yield(databucket.Bucket{}, err)
				return
			}
			for i := 0; odd != nil && i < len(page.Odd); i++ {
				odd(page.Odd[i])
			}
			for _, b := range page.Buckets {
				if !yield(b, nil) {
					return
				}
			}
			if cursor = page.Next; cursor == "" {
				return
			}
		}
	}
}

// Lookup reads one bucket. With nested, the dots in key are a path, and the expiry is that of its row.
func (a *Admin) Lookup(ctx context.Context, scope databucket.Scope, key string, nested bool) (State, error) {
	if err := a.CheckTable(ctx); err != nil {
		return State{}, err
	}
	options := []databucket.ReadOption{databucket.Fresh()}
	if !nested {
		options = append(options, databucket.Literal())
	}
	b, ok, err := a.store.Lookup(ctx, scope, key, options...)
	return State{Exists: ok, Value: b.Value, Expires: b.Expires}, refusal(err)
}

func compareScopes(a, b databucket.Scope) int {
	return cmp.Or(cmp.Compare(a.Kind(), b.Kind()), cmp.Compare(a.ID(), b.ID()), cmp.Compare(a.InstanceID(), b.InstanceID()))
}
