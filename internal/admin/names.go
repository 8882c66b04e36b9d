package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/words"
)

// Names is what [Admin.FindCharacters] makes of a list. All but Found are as they were typed.
type Names struct {
	Found     []NamedOwner // each once, in the list's order
	Unknown   []string
	Repeated  []string // the later mentions of one that is found
	Ambiguous []string // the names of several characters
}

// FindCharacters reads a pasted list of names or ids, of at most so many.
func (a *Admin) FindCharacters(ctx context.Context, pasted string, most int) (names Names, err error) {
	list := splitNames(pasted)
	if len(list) == 0 || len(list) > most {
		return names, refusal(fmt.Errorf("give 1 to %s; this has %d", words.Count(int64(most), "name"), len(list)))
	}
	scopes := make([]databucket.Scope, len(list))
	ambiguous := make([]bool, len(list))
	for i, text := range list {
		scopes[i], err = a.ResolveOne(ctx, "client:"+strings.TrimPrefix(text, "client:"))
		e, ofName := errors.AsType[*NameError](err)
		if isFailure(err) || ofName && e.NoTable {
			return Names{}, err
		}
		ambiguous[i] = ofName && len(e.Matches) > 0
	}
	found, err := a.lookUp(ctx, scopes...)
	if err != nil {
		return Names{}, err
	}
	seen := map[databucket.Scope]bool{}
	for i, scope := range scopes {
		switch o, known := found[scope]; {
		case ambiguous[i]:
			names.Ambiguous = append(names.Ambiguous, list[i])
		case scope == databucket.Scope{} || known && o == nil:
			names.Unknown = append(names.Unknown, list[i])
		case seen[scope]:
			names.Repeated = append(names.Repeated, list[i])
		default:
			o, seen[scope] = cmp.Or(o, &owner{}), true
			names.Found = append(names.Found, NamedOwner{scope, o.livingName(), o.Deleted})
		}
	}
	return names, nil
}

// splitNames splits at line ends and commas. It splits at spaces only between
// words of one sort, or the 1 and the 60 of "1 Soandso 60" would pass for ids.
func splitNames(text string) (names []string) {
	for piece := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("\r\n,;\uFEFF", r) }) {
		fields := strings.Fields(piece)
		if slices.ContainsFunc(fields, func(word string) bool { return numeral.MatchString(word) != numeral.MatchString(fields[0]) }) {
			fields = []string{strings.Join(fields, " ")}
		}
		names = append(names, fields...)
	}
	return names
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

// HasNames reports whether EQEmu's table of characters can be read.
func (a *Admin) HasNames(ctx context.Context) (bool, error) {
	found, err := a.lookUp(ctx, databucket.Client(1))
	return len(found) > 0, err
}

// A memo remembers many answers, to spare queries. It is for one goroutine.
type memo[K comparable, V any] map[K]V

func (m memo[K, V]) get(key K, find func() (V, error)) (V, error) {
	const mostRemembered = 100_000
	if answer, ok := m[key]; ok {
		return answer, nil
	}
	answer, err := find()
	if len(m) == mostRemembered {
		clear(m)
	}
	if err == nil {
		m[key] = answer
	}
	return answer, err
}

// A Namer looks up one name at a time, and remembers many. It is for one goroutine.
type Namer struct {
	admin *Admin
	known memo[databucket.Scope, string]
}

// NewNamer returns a Namer for one listing.
func (a *Admin) NewNamer() *Namer { return &Namer{a, memo[databucket.Scope, string]{}} }

// Name returns an owner's name, or "". A nil Namer knows none.
func (n *Namer) Name(ctx context.Context, scope databucket.Scope) (string, error) {
	if n == nil {
		return "", nil
	}
	return n.known.get(scope, func() (string, error) {
		names, err := n.admin.Names(ctx, scope)
		return names[scope], err
	})
}

// named returns the first few owners that have a name, and with deletedToo those
// that had it when they were deleted. known is false if their table cannot be read.
func (a *Admin) named(ctx context.Context, kind databucket.Kind, name string, deletedToo bool) (rows []owner, known bool, err error) {
	d, where, args := directories[kind], "name = ?", []any{name}
	if deletedToo {
		where, args = where+" OR name"+sqlconn.HasPrefix, append(args, sqlconn.Prefix(name+"-deleted-"))
	}
	rows, err = d.owners(ctx, a.db, where+" ORDER BY "+d.id+" LIMIT 10", args...)
	if cannotRead(err) || cannotHold(err) {
		return nil, !cannotRead(err), nil
	}
	if err != nil {
		err = fmt.Errorf("%s %.70q: %w", kind, name, err)
	}
	return rows, true, err
}

func (a *Admin) findOwner(ctx context.Context, kind databucket.Kind, name string) (databucket.Scope, error) {
	rows, known, err := a.named(ctx, kind, name, false)
	if err != nil {
		return databucket.Scope{}, err
	}
	var found []string
	for _, o := range rows {
		found = append(found, fmt.Sprintf("%s:%d", kind, o.ID))
	}
	if len(found) != 1 {
		return databucket.Scope{}, &NameError{kind, name, found, !known}
	}
	return databucket.ParseScope(found[0])
}
