package admin

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/words"
)

// A NamedOwner is a character, bot or account.
type NamedOwner struct {
	Scope   databucket.Scope
	Name    string
	Deleted bool
}

// Found is the result of a [Admin.Search].
type Found struct {
	Owners               []NamedOwner // characters, bots and accounts; the closest of each first
	Keys                 []string
	MoreOwners, MoreKeys bool
}

// Search finds up to limit owners of each kind whose name has some text in it,
// or whose id it is, and as many keys.
func (a *Admin) Search(ctx context.Context, text string, limit int) (found Found, err error) {
	text = words.Tidy(text)
	starts, contains := sqlconn.Prefix(text), "%"+sqlconn.Prefix(text)
	id, _ := strconv.ParseUint(text, 10, 63) // 0 is nobody's
	// A column that cannot hold the text has no match, and neither has a table that is not there.
	failed := func(err error) bool {
		return err != nil && !cannotRead(err) && !cannotHold(err)
	}
	for _, kind := range namedKinds {
		d := directories[kind]
		rows, err := d.owners(ctx, a.db, d.id+" = ? OR name"+sqlconn.HasPrefix+" ORDER BY "+d.id+" = ? DESC, name"+sqlconn.HasPrefix+" DESC, name LIMIT ?",
			id, contains, id, starts, limit+1)
		if failed(err) {
			return Found{}, fmt.Errorf("reading %s: %w", d.table, err)
		}
		found.MoreOwners = found.MoreOwners || len(rows) > limit
		for _, o := range rows[:min(len(rows), limit)] {
			if scope, err := databucket.ParseScope(fmt.Sprint(kind, ":", o.ID)); err == nil {
				found.Owners = append(found.Owners, NamedOwner{scope, o.Name, o.Deleted})
			}
		}
	}
	// The keys that start with it come first, and the index finds those at once.
	const distinct = "SELECT DISTINCT `key` FROM " + layout.KeyIndex + " WHERE `key`" + sqlconn.HasPrefix
	keys, err := sqlconn.Select[string](ctx, a.db, distinct+" ORDER BY `key` LIMIT ?", starts, limit+1)
	if err == nil && len(keys) <= limit {
		var more []string
		more, err = sqlconn.Select[string](ctx, a.db, distinct+" AND `key` NOT"+sqlconn.HasPrefix+" ORDER BY `key` LIMIT ?", contains, starts, limit+1-len(keys))
		keys = append(keys, more...)
	}
	if failed(err) {
		return Found{}, err
	}
	found.Keys, found.MoreKeys = keys[:min(len(keys), limit)], len(keys) > limit
	return found, nil
}

// CountHolders returns how many owners have a live bucket with a key.
func (a *Admin) CountHolders(ctx context.Context, key string) (int64, error) {
	if err := a.checkKeys(ctx, key); err != nil {
		return 0, err
	}
	counts, err := sqlconn.Select[int64](ctx, a.db, "SELECT COUNT(*) FROM "+layout.KeyIndex+" WHERE `key` = ? AND NOT "+isExpired, key)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// PlayerOf returns the player whose bucket this is, by more than a possible match.
// An account, and a
// bot whose character is not known, are returned by themselves.
func (a *Admin) PlayerOf(ctx context.Context, scope databucket.Scope, key string) (t Target, ok bool, err error) {
	var candidates []string // ids or names
	switch scope.Kind() {
	case databucket.KindAccount:
		return One(scope), true, nil
	case databucket.KindClient:
		candidates = []string{fmt.Sprint(scope.ID())}
	case databucket.KindBot:
		found, err := a.lookUp(ctx, scope)
		if err != nil || found[scope] == nil || found[scope].Parent == 0 {
			return One(scope), err == nil, err
		}
		candidates = []string{fmt.Sprint(found[scope].Parent)}
	case databucket.KindGlobal:
		// An operator's pattern may have the player anywhere.
		candidates = strings.FieldsFunc(key, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		candidates = candidates[:min(len(candidates), 10)]
	}
	for _, who := range candidates {
		t, err := a.Resolve(ctx, "player:"+who)
		if isFailure(err) {
			return Target{}, false, err
		}
		if err == nil && t.Has(scope, key) && (!t.Player.Gone || scope != databucket.Global()) {
			return t, true, nil
		}
	}
	return Target{}, false, nil
}
