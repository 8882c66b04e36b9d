package admin

import (
	"context"
	"errors"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A Label says who makes a change and why. Each of its history records carries it.
type Label struct {
	Author, Reason string
	Action         string // what was done, in a few words; a long one is cut
}

// Begin starts an operation. It writes nothing.
func (a *Admin) Begin(ctx context.Context, l Label) (history.Operation, error) {
	const longestAction = 200
	action := []rune(l.Action)
	if len(action) > longestAction {
		action = append(action[:longestAction-3], []rune("...")...)
	}
	return a.History.Begin(ctx, l.Author, l.Reason, string(action))
}

// Recorded returns an operation's id, or 0 if it has left nothing to undo. It
// answers after ctx has ended too, because interrupted work must be undone as well.
func (a *Admin) Recorded(ctx context.Context, op history.Operation) int64 {
	if op.ID == 0 {
		return 0
	}
	// An account that may not read the records cannot tell whether history is on, and cannot undo.
	_, err := a.History.Operation(context.WithoutCancel(ctx), op.ID)
	if errors.Is(err, history.ErrNotFound) || sqlconn.ServerError(err, errTableDenied, errColumnDenied) {
		return 0
	}
	return op.ID
}

// Operate makes the writes of work one operation, and returns its id as
// [Admin.Recorded] does. The store has connections of its own, so the label
// cannot reach any other write.
func (a *Admin) Operate(ctx context.Context, l Label, work func(*databucket.Store) error) (int64, error) {
	op, err := a.Begin(ctx, l)
	if err != nil {
		return 0, err
	}
	err = a.withStore(ctx, op, work)
	return a.Recorded(ctx, op), err
}

func (a *Admin) withStore(ctx context.Context, op history.Operation, work func(*databucket.Store) error) error {
	store, err := a.openStore(ctx, databucket.WithConnector(op.Connector))
	if err != nil {
		return err
	}
	return errors.Join(work(store), store.Close())
}
