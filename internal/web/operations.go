package web

import (
	"fmt"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/sqlconn"
)

type shownOperation struct {
	history.Operation
	When moment
}

// unlessNeverOn forgives a missing table of records. The screen says that history is off.
func unlessNeverOn(err error) error {
	if sqlconn.ServerError(err, sqlconn.NoTable) {
		return nil
	}
	return err
}

// listOperations also returns the next page's cursor, or 0.
func (v *visit) listOperations(cursor int64, limit int) (shown []shownOperation, next int64, err error) {
	operations, err := v.Admin.History.Operations(v.ctx, cursor, limit+1)
	if len(operations) > limit {
		operations, next = operations[:limit], operations[limit-1].Cursor
	}
	for _, op := range operations {
		shown = append(shown, shownOperation{op, v.moment(op.At)})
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
