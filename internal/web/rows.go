package web

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

// rows are what a change does to each bucket, or would have done.
type rows = iter.Seq2[admin.Change, error]

// The lists of a change. Each is also the field that has the number of its first row on a page.
const (
	writtenRows = "from"
	leftRows    = "left"
	skippedRows = "skipped"
)

// rows returns one list of a change that has a plan.
func (c *change) rows(s changeState, which string) rows {
	belongs := func(r admin.Change) bool {
		switch which {
		case leftRows:
			return r.Left != ""
		case skippedRows:
			return r.Left == "" && !r.Writes
		}
		return r.Writes
	}
	return func(yield func(admin.Change, error) bool) {
		if s.stage == applied && s.plan.Irreversible {
			return
		}
		for _, source := range []rows{c.lateRows, s.plan.Changes()} {
			for r, err := range source {
				if errors.Is(err, os.ErrClosed) {
					err = errForgotten
				}
				if c.adds != nil && !r.Writes { // there is no sum
					r.New = r.Now
				}
				if (err != nil || belongs(r)) && (!yield(r, err) || err != nil) {
					return
				}
			}
		}
	}
}

// A lateRow is one that the preview would have written, and Apply left, in a form that a spool takes.
type lateRow struct {
	Scope, Key, NewKey, Left string
	Now, New                 history.State
	Writes                   bool
	Undoes                   *admin.Source
}

func late(r admin.Change) lateRow {
	return lateRow{r.Scope.String(), r.Key, r.NewKey, r.Left, r.Now, r.New, r.Writes, r.Undoes}
}

func (c *change) lateRows(yield func(admin.Change, error) bool) {
	for r, err := range c.leftSince.All() {
		scope, _ := databucket.ParseScope(r.Scope) // a row with two owners has the zero Scope
		if !yield(admin.Change{Scope: scope, Key: r.Key, NewKey: r.NewKey, Left: r.Left, Now: r.Now, New: r.New, Writes: r.Writes, Undoes: r.Undoes}, err) {
			return
		}
	}
}

// leftBy returns what an undo left, which history keeps.
func (v *visit) leftBy(operation int64) rows {
	return func(yield func(admin.Change, error) bool) {
		for step, err := range v.history.Left(v.ctx, operation) {
			r := step.Record
			if !yield(admin.Change{Scope: r.Scope, Key: r.Key, Now: step.Now, New: step.Then, Writes: step.Outcome.Writes(), Left: step.Why(),
				Undoes: &admin.Source{Old: r.Old, New: r.New, Outcome: step.Outcome}}, err) {
				return
			}
		}
	}
}

func rowScope(r admin.Change) databucket.Scope { return r.Scope }

// isUnread is true of a row that was left without its bucket being read, so that its states say nothing.
func isUnread(r admin.Change) bool {
	return !r.Now.Exists && !r.New.Exists && (r.Undoes == nil || r.Key == "")
}

func rowNote(r admin.Change) string {
	if r.Undoes != nil && r.Undoes.Outcome == history.NeedsSubtract {
		return "the number has changed again since"
	}
	return strings.Trim(r.Left+"; "+r.Note, "; ")
}

// A rowList is one page of rows.
type rowList struct {
	Rows                []shownRow
	Total, From, To     int64
	Previous, Next, CSV string
}

type shownRow struct {
	Owner             owner
	Key, NewKey, Note string
	Writes            bool
	Label             string // says what Diff is, unless that is what will be written
	Diff              diff
	Now               *history.State // if Diff does not have it
}

// rowList takes the number of the first row from a field.
func (v *visit) rowList(all rows, field, csv string) (rowList, error) {
	from, err := v.id(field)
	if err != nil {
		return rowList{}, err
	}
	list := rowList{From: max(1, from), CSV: csv}
	var page []admin.Change
	for r, err := range all {
		if err != nil {
			return list, err
		}
		if list.Total++; list.Total >= list.From && len(page) < pageRows {
			page = append(page, r)
		}
	}
	list.To = list.From - 1 + int64(len(page))
	ownerOf, err := ownersOf(v, page, rowScope)
	for _, r := range page {
		list.Rows = append(list.Rows, v.showRow(r, ownerOf(r.Scope)))
	}
	if list.From > 1 {
		list.Previous = v.here(field, fmt.Sprint(max(1, min(list.From, list.Total)-pageRows)))
	}
	if list.To < list.Total {
		list.Next = v.here(field, fmt.Sprint(list.To+1))
	}
	return list, err
}

// showRow never lets what is not written look as if it were.
func (v *visit) showRow(r admin.Change, o owner) shownRow {
	shown := shownRow{Owner: o, Key: r.Key, NewKey: r.NewKey, Note: clip(rowNote(r), shownBytes), Writes: r.Writes}
	switch {
	case isUnread(r):
	case r.Writes:
		shown.Diff = v.diff(r.Now, r.New)
	case r.Undoes != nil:
		shown.Label, shown.Diff = "Not undone:", v.diff(r.Undoes.Old, r.Undoes.New)
		if r.Left != "" {
			shown.Now = &history.State{Exists: r.Now.Exists, Value: clip(r.Now.Value, shownBytes/5)}
		}
	case r.Now.Exists && r.Now == r.New:
		shown.Now = &history.State{Exists: true, Value: clip(r.Now.Value, shownBytes/5)}
	default:
		shown.Label, shown.Diff = "Not written:", v.diff(r.Now, r.New)
	}
	return shown
}
