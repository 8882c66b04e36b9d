package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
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

const pageSize = 500

// bucketOf fails for a row that no scope and key can name.
func bucketOf(r *layout.Row) (databucket.Bucket, error) {
	row, err := r.Keyed()
	return databucket.Bucket{Scope: owners.Scope(row.Scope), Key: row.Key, Value: row.Value, Expires: when.FromUnix(int64(row.Expires))}, err
}

// A position is a cursor.
type position struct {
	Section int              `json:"s,omitempty"`
	After   *layout.Position `json:"a,omitempty"` // nil before the section's first row
}

var allKinds = []databucket.Kind{databucket.KindGlobal, databucket.KindClient, databucket.KindBot, databucket.KindNPC, databucket.KindAccount, databucket.KindZone}

func (t Target) kinds() []databucket.Kind {
	if t.Kind != 0 {
		return []databucket.Kind{t.Kind}
	}
	return allKinds
}

// sections are the parts of a query, each of which one index serves.
func (q Query) sections() (sections []layout.Range) {
	switch t := q.Target; {
	case t.Player != nil:
		for _, scope := range t.playerScopes() {
			sections = append(sections, layout.ByKey(owners.ID(scope)))
		}
		condition, args := t.keyCondition()
		sections = append(sections, layout.FewGlobals(condition, args...))
	case t.One():
		sections = append(sections, layout.ByKey(owners.ID(t.Scope)))
	case q.Key != "":
		for _, kind := range t.kinds() {
			sections = append(sections, layout.ByOwner(core.Kind(kind)))
		}
	case q.instance != 0:
		sections = append(sections, layout.OfInstance(q.instance))
	default:
		sections = append(sections, layout.ByID(t.Where()))
	}
	for i, s := range sections {
		if q.Key != "" {
			s = s.And("`key` = ?", q.Key)
		}
		if q.Prefix != "" {
			s = s.And("`key`"+sqlconn.HasPrefix, sqlconn.Prefix(q.Prefix))
		}
		if q.expiredToo { // but for those with no key, which only a purge reaches
			sections[i] = s.And("(LENGTH(`key`) > 0 OR NOT " + isExpired + ")")
		} else {
			sections[i] = s.And("NOT " + isExpired)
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
		rows, err := sections[at.Section].Page(ctx, a.db, at.After, batch)
		if err != nil {
			return Page{}, err
		}
		wanted, err := a.filter(ctx, q, rows)
		if err != nil {
			return Page{}, err
		}
		for _, row := range rows {
			if b, oddity := bucketOf(&row); oddity != nil || wanted(b) {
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
			at.After = row.Position()
		}
		if len(rows) < batch {
			at = position{Section: at.Section + 1}
		}
	}
	return page, nil
}

// filter returns the part of a query that SQL does not do, for some rows.
func (a *Admin) filter(ctx context.Context, q Query, rows []layout.Row) (func(databucket.Bucket) bool, error) {
	var scopes []databucket.Scope
	for i := 0; q.Living && i < len(rows); i++ {
		b, _ := bucketOf(&rows[i]) // an odd row has no owner to look up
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

func compareScopes(a, b databucket.Scope) int { return owners.ID(a).Compare(owners.ID(b)) }
