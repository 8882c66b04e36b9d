package admin

import (
	"context"
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// IsKeyPattern reports whether a key stands for one global key of each character,
// as {id}-god_vxed and {name}-zimloro do.
func IsKeyPattern(key string) bool {
	row, _ := splitPath(key)
	return strings.Contains(row, "{id}") || strings.Contains(row, "{name}")
}

// A Holder is a bucket, and for a pattern the character that its key names.
type Holder struct {
	databucket.Bucket
	// Client is zero if no character has the name in the key. Such a key is never changed.
	Client databucket.Scope
	Name   string // empty if it is not known
}

const nobodysKey = "no character has the name in its key"

// A keyPattern finds the keys that fit a pattern.
type keyPattern struct {
	like    string         // for SQL, where it matches more
	matcher *regexp.Regexp // whose group is the id, or else the name
	byID    bool
}

func (a *Admin) parsePattern(pattern string) (keyPattern, error) {
	if err := checkPatterns([]string{pattern}); err != nil {
		return keyPattern{}, err
	}
	marks, pieces := placeholder.FindAllString(pattern, -1), placeholder.Split(pattern, -1)
	switch {
	case len(marks) > 1:
		return keyPattern{}, fmt.Errorf("the pattern %q must have {id} or {name} only once", pattern)
	case pieces[0]+pieces[1] == "" || strings.Contains(pattern, "*"):
		return keyPattern{}, fmt.Errorf("the pattern %q must name one flag, as {id}-god_vxed does", pattern)
	}
	p := keyPattern{like: sqlconn.Prefix(pieces[0]) + strings.TrimSuffix(sqlconn.Prefix(pieces[1]), "%"), byID: marks[0] == "{id}"}
	flags, group := "(?s)", "(.+)"
	if a.fold("A") == "a" {
		flags = "(?si)"
	}
	if p.byID {
		group = "([1-9][0-9]{0,17})"
	}
	p.matcher = regexp.MustCompile(flags + "^" + regexp.QuoteMeta(asUTF8(pieces[0])) + group + regexp.QuoteMeta(asUTF8(pieces[1])) + "$")
	return p, nil
}

func fillPattern(pattern string, client databucket.Scope, name string) (string, error) {
	if name == "" && strings.Contains(pattern, "{name}") {
		return "", fmt.Errorf("the key %q needs a name, and character_data has none for %s", pattern, client)
	}
	return strings.NewReplacer("{id}", strconv.FormatUint(client.ID(), 10), "{name}", name).Replace(pattern), nil
}

// PatternHolders yields the live global buckets whose key fits a pattern, in the
// order of their keys. With a nested key, each has only the value at that path.
func (a *Admin) PatternHolders(ctx context.Context, pattern string) iter.Seq2[Holder, error] {
	return func(yield func(Holder, error) bool) {
		row, path := splitPath(pattern)
		p, err := a.parsePattern(row)
		if err == nil {
			err = a.checkKeys(ctx, row)
		}
		s := layout.ByKey(owners.ID(databucket.Global())).And("NOT "+isExpired+" AND `key`"+sqlconn.HasPrefix, p.like)
		for at := (*layout.Position)(nil); err == nil; {
			var rows []layout.Row
			var holders []Holder
			if rows, err = s.Page(ctx, a.db, at, pageSize); err == nil {
				holders, err = a.holdersAmong(ctx, p, rows)
			}
			for _, h := range holders {
				var has bool
				if h.Value, has = pathOf(h.Value, path); has && !yield(h, nil) {
					return
				}
			}
			if err == nil && len(rows) < pageSize {
				return
			}
			if err == nil {
				at = rows[pageSize-1].Position()
			}
		}
		yield(Holder{}, refusal(err))
	}
}

// holdersAmong returns those of some rows that fit a pattern, with their characters.
func (a *Admin) holdersAmong(ctx context.Context, p keyPattern, rows []layout.Row) (holders []Holder, err error) {
	var words []any // the id or the name in each key
	for _, row := range rows {
		b, oddity := bucketOf(&row)
		if match := p.matcher.FindStringSubmatch(asUTF8(b.Key)); oddity == nil && match != nil {
			holders, words = append(holders, Holder{Bucket: b}), append(words, match[1])
		}
	}
	if len(holders) == 0 {
		return nil, nil
	}
	column := "name"
	if p.byID {
		column = "id"
	}
	characters, err := directories[databucket.KindClient].owners(ctx, a.db, column+" IN (?"+strings.Repeat(", ?", len(words)-1)+")", words...)
	if err != nil && !cannotRead(err) && !cannotHold(err) {
		return nil, err
	}
	named := map[string]owner{}
	for _, o := range characters {
		named[strconv.FormatUint(o.ID, 10)], named[a.fold(o.Name)] = o, o
	}
	for i := range holders {
		word := fmt.Sprint(words[i])
		o, found := named[a.fold(word)]
		if p.byID {
			o.ID, _ = strconv.ParseUint(word, 10, 64) // the matcher takes only what fits
		}
		if found || p.byID {
			holders[i].Client, holders[i].Name = databucket.Client(o.ID), o.livingName()
		}
	}
	return holders, nil
}

// PlanGrant plans an edit of each client's own global key. The edit's Key is a
// pattern, which may be nested. Its Scope and Nested are ignored.
func (a *Admin) PlanGrant(ctx context.Context, edit Edit, clients ...databucket.Scope) (*Plan, error) {
	row, path := splitPath(edit.Key)
	if _, err := a.parsePattern(row); err != nil {
		return nil, refusal(err)
	}
	found, err := a.lookUp(ctx, clients...)
	if err != nil {
		return nil, err
	}
	edits := make([]Edit, len(clients))
	for i, client := range clients {
		if client.Kind() != databucket.KindClient {
			return nil, refusal(fmt.Errorf("%w: %s is no character", databucket.ErrInvalidScope, client))
		}
		var name string
		if o := found[client]; o != nil && !o.Deleted { // a deleted character's name may be another's by now
			name = o.Name
		}
		key, err := fillPattern(row, client, name)
		if err != nil {
			return nil, refusal(err)
		}
		edit.Scope, edit.Key, edit.Nested = databucket.Global(), key+path, path != ""
		edits[i] = edit
	}
	return a.PlanEdits(ctx, edits...)
}
