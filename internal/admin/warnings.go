package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/words"
)

// InGameAdvice follows "Soandso is", for the owners in [Plan.Playing].
const InGameAdvice = "in the game, where a C++ zone's cache can hide or overwrite this change: afterwards, run `#reload data_buckets_cache global` in the game"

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
		ofKind := slices.DeleteFunc(slices.Clone(scopes), func(s databucket.Scope) bool { return s.Kind() != kind })
		if found, w.failure = w.admin.lookUp(ctx, ofKind...); w.failure == nil {
			playing, w.failure = w.admin.inGame(ctx, kind, found)
		}
		if w.failure != nil {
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
			present, playing[scope] = append(present, o), o.playing()
		}
	}
	if len(present) == 0 || kind != databucket.KindBot && kind != databucket.KindAccount {
		return playing, nil
	}
	column, link := "account_id", func(o *owner) uint64 { return o.ID }
	if kind == databucket.KindBot {
		column, link = "id", func(o *owner) uint64 { return o.Parent }
	}
	characters, err := directories[databucket.KindClient].owners(ctx, a.db, column+" IN "+idList(present, link))
	if cannotRead(err) {
		return playing, nil
	}
	linked := map[uint64]bool{}
	for _, c := range characters {
		if c.playing() && kind == databucket.KindBot {
			linked[c.ID] = true
		} else if c.playing() {
			linked[c.Parent] = true
		}
	}
	for scope, o := range found {
		playing[scope] = o != nil && linked[link(o)]
	}
	return playing, err
}

// finish returns a sentence for each thing found, but for who is playing. A failure
// to look is one of them, since it need not stop the change.
func (w *Warner) finish(ctx context.Context) (warnings []string) {
	w.examine(ctx)
	for _, kind := range slices.Sorted(maps.Keys(w.gone)) {
		scopes := w.gone[kind]
		if kind == databucket.KindZone {
			warnings = append(warnings, ListOwners(scopes, "is an instance that has", "are instances that have")+
				" ended, by instance_list: ids are used again, and the next instance with that id gets the buckets")
		} else {
			warnings = append(warnings, ListOwners(scopes, "is", "are")+" not in "+directories[kind].table)
		}
	}
	if w.failure != nil {
		warnings = append(warnings, fmt.Sprintf("it is not known whether the owners are in the game, or gone: %v", w.failure))
	}
	return warnings
}

// ListOwners names the first few, and adds the verb.
func ListOwners(scopes []databucket.Scope, singular, plural string) string {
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
		text += " and " + words.Count(int64(len(scopes)-shown), "other")
	}
	return text + " " + plural
}
