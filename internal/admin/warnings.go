package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A Warner finds what an operator must know about the owners that a change
// touches: who is in the game, and who is gone. It is for one goroutine.
type Warner struct {
	admin   *Admin
	pending map[databucket.Scope]time.Time // when the oldest bucket that it gets is from, or zero for none
	playing []databucket.Scope
	gone    map[databucket.Kind][]databucket.Scope
	flagged map[databucket.Scope]bool
	failure error
}

// NewWarner returns a Warner for one change.
func (a *Admin) NewWarner() *Warner {
	return &Warner{admin: a, pending: map[databucket.Scope]time.Time{}, gone: map[databucket.Kind][]databucket.Scope{}, flagged: map[databucket.Scope]bool{}}
}

// Add notes a change to an owner, which stores a bucket or deletes one.
func (w *Warner) Add(ctx context.Context, scope databucket.Scope, stores bool) {
	var from time.Time
	if stores {
		from = time.Now()
	}
	w.AddFrom(ctx, scope, from)
}

// AddFrom notes that an owner gets back a bucket from a time, or none if that is
// zero. An instance that began later only has the id of that bucket's owner.
func (w *Warner) AddFrom(ctx context.Context, scope databucket.Scope, from time.Time) {
	if directoryID(scope) == 0 || w.flagged[scope] {
		return
	}
	if earliest := w.pending[scope]; earliest.IsZero() || !from.IsZero() && from.Before(earliest) {
		w.pending[scope] = from
	}
	if len(w.pending) == 1000 {
		w.examine(ctx)
	}
}

func (w *Warner) examine(ctx context.Context) {
	defer clear(w.pending)
	if w.failure != nil {
		return
	}
	scopes := slices.SortedFunc(maps.Keys(w.pending), compareScopes)
	var found map[databucket.Scope]*owner
	var playing map[databucket.Scope]bool
	for _, kind := range slices.Sorted(maps.Keys(directories)) {
		// Kind by kind, because an account may be allowed to read only some of the tables.
		ofKind := slices.DeleteFunc(slices.Clone(scopes), func(s databucket.Scope) bool { return s.Kind() != kind })
		var err error
		if found, err = w.admin.lookUp(ctx, ofKind...); err == nil {
			playing, err = w.admin.inGame(ctx, kind, found)
		}
		if err != nil && !sqlconn.ServerError(err, errTableDenied, errColumnDenied, errNoColumn, sqlconn.NoTable) {
			w.failure = err
			return
		}
		for _, scope := range ofKind {
			o, known := found[scope]
			ended := o != nil && kind == databucket.KindZone && (o.Deleted || o.Started > w.pending[scope].Unix())
			switch {
			case !w.pending[scope].IsZero() && (known && o == nil || ended):
				w.gone[kind], w.flagged[scope] = append(w.gone[kind], scope), true
			case playing[scope]:
				w.playing, w.flagged[scope] = append(w.playing, scope), true
			}
		}
	}
}

// inGame finds the owners that a C++ server may have cached: a character who
// plays, its bots, and its account.
func (a *Admin) inGame(ctx context.Context, kind databucket.Kind, found map[databucket.Scope]*owner) (map[databucket.Scope]bool, error) {
	playing := map[databucket.Scope]bool{}
	var present []*owner
	for scope, o := range found {
		if o != nil {
			present, playing[scope] = append(present, o), o.InGame
		}
	}
	if len(present) == 0 || kind != databucket.KindBot && kind != databucket.KindAccount {
		return playing, nil
	}
	column, link := "account_id", func(o *owner) uint64 { return o.ID }
	if kind == databucket.KindBot {
		column, link = "id", func(o *owner) uint64 { return o.Parent }
	}
	ids, err := sqlconn.Select[uint64](ctx, a.DB, "SELECT "+column+" FROM character_data WHERE ingame <> 0 AND "+column+" IN "+idList(present, link))
	for scope, o := range found {
		playing[scope] = o != nil && slices.Contains(ids, link(o))
	}
	return playing, err
}

// Warnings returns a sentence for each thing found. A failure to look is one of
// them, since it need not stop the change.
func (w *Warner) Warnings(ctx context.Context) (warnings []string) {
	w.examine(ctx)
	for _, kind := range slices.Sorted(maps.Keys(w.gone)) {
		scopes := w.gone[kind]
		if kind == databucket.KindZone {
			warnings = append(warnings, listScopes(scopes, "is an instance that has", "are instances that have")+
				" ended, by instance_list: ids are used again, and the next instance with that id gets the buckets")
		} else {
			warnings = append(warnings, listScopes(scopes, "is", "are")+" not in "+directories[kind].table)
		}
	}
	if len(w.playing) > 0 {
		warnings = append(warnings, listScopes(w.playing, "is", "are")+
			" in the game, where a C++ zone's cache can hide or overwrite this change: afterwards, run `#reload data_buckets_cache global` in the game")
	}
	if w.failure != nil {
		warnings = append(warnings, fmt.Sprintf("it is not known whether the owners are in the game, or gone: %v", w.failure))
	}
	return warnings
}

// listScopes names the first few, and adds the verb.
func listScopes(scopes []databucket.Scope, singular, plural string) string {
	if len(scopes) == 1 {
		return scopes[0].String() + " " + singular
	}
	const shown = 5
	var names []string
	for _, scope := range scopes[:min(shown, len(scopes))] {
		names = append(names, scope.String())
	}
	text := strings.Join(names, ", ")
	if len(scopes) > shown {
		text += " and " + Count(int64(len(scopes)-shown), "other")
	}
	return text + " " + plural
}
