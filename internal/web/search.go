package web

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
)

type foundOwner struct {
	owner
	Deleted bool
}

func (v *visit) search() error {
	text := v.text("q")
	screen := struct {
		Query                string
		HasNames             bool
		Owners               []foundOwner
		Keys                 []string
		MoreOwners, MoreKeys bool
		History              historyState
		Activity             *activity
		Operations           []shownOperation
	}{Query: text}
	var err error
	if screen.HasNames, err = v.Admin.HasNames(v.ctx); err != nil {
		return err
	}
	if text == "" {
		if screen.History, err = v.historyState(); err != nil {
			return err
		}
		if screen.Operations, _, err = v.listOperations(0, 5); err != nil {
			return err
		}
		if screen.History.On {
			if screen.Activity, err = v.activity(screen.History, 0, homeRows, 3*patience); err != nil {
				return err
			}
		}
		return v.render("search", "Home", screen)
	}
	if err := v.Admin.CheckTyped(v.ctx, text); err != nil {
		if _, ambiguous := errors.AsType[*admin.Refusal](err); !ambiguous {
			return err
		}
		_, number, _ := strings.Cut(text, ":") // one account's id and another's name, so list both
		return v.redirect(v.to("/", "q", number))
	}
	// A scope leads straight to its page. A key may have a colon too, so no match is no error.
	if strings.Contains(text, ":") || strings.EqualFold(text, "global") {
		s, err := v.resolve(text)
		if err == nil {
			return v.redirect(s.Link)
		}
		if _, nobody := errors.AsType[problem](err); !nobody {
			return err
		}
	}
	found, err := v.find(text, searchRows)
	if err != nil {
		return err
	}
	for _, o := range found.Owners {
		screen.Owners = append(screen.Owners, foundOwner{v.owner(o.Scope, o.Name), o.Deleted})
	}
	if screen.Operations, err = v.operationWithID(text); err != nil {
		return err
	}
	screen.Keys, screen.MoreOwners, screen.MoreKeys = found.Keys, found.MoreOwners, found.MoreKeys
	return v.render("search", "Search for "+text, screen)
}

// operationWithID returns none or one. A failure that is not the database's absence must not hide the players.
func (v *visit) operationWithID(text string) ([]shownOperation, error) {
	if id, err := parseID(text); err == nil {
		op, err := v.history.Operation(v.ctx, id)
		if err == nil {
			return []shownOperation{v.showOperation(op)}, nil
		}
		if databaseIsAway(err) {
			return nil, err
		}
	}
	return nil, nil
}

func (v *visit) find(text string, limit int) (admin.Found, error) {
	if !utf8.ValidString(text) || utf8.RuneCountInString(text) > databucket.MaxKeyLength {
		return admin.Found{}, mistake("Search for plain text of at most %d characters.", databucket.MaxKeyLength)
	}
	found, err := v.Admin.Search(v.ctx, text, limit)
	if err != nil {
		return found, err
	}
	// An id works without a name: the character may be gone, or EQEmu's tables.
	if id, err := strconv.ParseUint(text, 10, 64); err == nil && id > 0 && (len(found.Owners) == 0 || found.Owners[0].Scope != databucket.Client(id)) {
		found.Owners = append([]admin.NamedOwner{{Scope: databucket.Client(id)}}, found.Owners...)
	}
	row, err := v.rowOf(text)
	if (row != "" || admin.IsKeyPattern(text)) && !slices.Contains(found.Keys, text) {
		found.Keys = append(found.Keys, text)
	}
	if row != "" {
		found.Keys = append(found.Keys, row)
	}
	return found, err
}
