package web

import (
	"errors"
	"fmt"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/staff"
)

type shownOperation struct {
	history.Operation
	When    moment
	MayUndo bool
}

// showOperation offers a repairer only their own operations, because others' may reach beyond one player.
func (v *visit) showOperation(op history.Operation) shownOperation {
	allowed := v.member.Role >= staff.Admin || v.member.Role >= staff.Repairer && op.Author == v.member.Name
	return shownOperation{op, v.moment(op.At), allowed && op.Records > op.Undone}
}

// unlessNeverOn forgives a table of records that is missing or outdated. The screen says so.
func unlessNeverOn(err error) error {
	if errors.Is(err, history.ErrNeverEnabled) || errors.Is(err, history.ErrOutdated) {
		return nil
	}
	return err
}

// listOperations also returns the next page's cursor, or 0.
func (v *visit) listOperations(cursor int64, limit int) (shown []shownOperation, next int64, err error) {
	operations, err := v.history.Operations(v.ctx, cursor, limit+1)
	if len(operations) > limit {
		operations, next = operations[:limit], operations[limit-1].Cursor
	}
	for _, op := range operations {
		shown = append(shown, v.showOperation(op))
	}
	return shown, next, unlessNeverOn(err)
}

func (v *visit) operations() error {
	var screen struct {
		History    historyState
		Operations []shownOperation
		AtWork     []link
		Older      string
	}
	cursor, err := v.id("before")
	if err != nil {
		return err
	}
	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	if screen.Operations, cursor, err = v.listOperations(cursor, pageRows/2); err != nil {
		return err
	}
	if cursor != 0 {
		screen.Older = v.here("before", fmt.Sprint(cursor))
	}
	for _, c := range v.changes.current(v.now) {
		if c.state().stage == applying {
			screen.AtWork = append(screen.AtWork, link{Text: c.by.Name + ": " + c.title, To: v.to("/changes/" + c.id)})
		}
	}
	return v.render("operations", "Operations", screen)
}
