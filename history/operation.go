package history

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
	"unicode/utf8"

	"github.com/databucket/databucket/internal/sqlconn"
)

// An Operation is one run of a tool that writes. Each record that it causes
// carries its id, so it can be undone whatever else happened meanwhile. It is
// stored only in those records, and the zero Operation labels nothing.
type Operation struct {
	// ID is 0 if history was off or outdated. Ids are in no order.
	ID             int64
	Author, Reason string
	Command        string // what was done, in a few words

	// [History.Operations] and [History.Operation] fill in the rest.
	At      time.Time // of its first record
	Who     string    // the database account and the host it came from
	Records int64
	Undone  int64 // those of its records that are undone
	Left    int64 // if it is an undo, the steps that [History.Left] yields
	Cursor  int64 // for listing the operations before it
}

// Begin returns a new operation. It writes nothing, and needs no privilege.
// The texts may have 100, 500 and 200 characters.
func (h *History) Begin(ctx context.Context, author, reason, command string) (Operation, error) {
	op := Operation{Author: author, Reason: reason, Command: command}
	if err := errors.Join(checkLabel("author", author, 100), checkLabel("reason", reason, 500), checkLabel("command", command, 200)); err != nil {
		return Operation{}, failed("begin", err, "")
	}
	for {
		// Random, so that a writer needs no counter and no privilege on our table.
		// A spreadsheet leaves ten digits as they are.
		op.ID = 1e9 + rand.Int64N(9e9)
		state, err := one[struct{ Enabled, Taken bool }](ctx, h.db, "SELECT EXISTS (SELECT 1 FROM "+table+" WHERE id = "+markID+") AS enabled, "+
			"EXISTS (SELECT 1 FROM "+table+" WHERE operation = ?) AS taken", op.ID)
		switch {
		case denied(err): // history may well be on
			return op, nil
		case err != nil && !sqlconn.ServerError(err, sqlconn.NoTable, errNoColumn): // history is off or outdated, which stops no write
			return Operation{}, failed("begin", err, "")
		case !state.Enabled:
			op.ID = 0
			return op, nil
		case !state.Taken:
			return op, nil
		}
	}
}

func checkLabel(name, text string, limit int) error {
	switch n := utf8.RuneCountInString(text); {
	case !utf8.ValidString(text):
		return invalid("the %s is not UTF-8", name)
	case n > limit:
		return invalid("the %s has %d characters, and the limit is %d", name, n, limit)
	}
	return nil
}

// label is the statement that gives a session this label in place of any other.
func (op Operation) label() string {
	id := "NULL"
	if op.ID != 0 {
		id = itoa(op.ID)
	}
	return fmt.Sprintf("SET @databucket_operation = %s, @databucket_author = _utf8mb4 X'%x', @databucket_reason = _utf8mb4 X'%x', @databucket_command = _utf8mb4 X'%x'",
		id, op.Author, op.Reason, op.Command)
}

// Connector labels every write of one pool as this operation's. Give it to
// databucket.WithConnector, or its result to sql.OpenDB, and close that store or
// pool when the operation ends. Then no other write can get the label.
func (op Operation) Connector(c driver.Connector) driver.Connector { return labeller{c, op.label()} }

type labeller struct {
	driver.Connector
	label string
}

func (l labeller) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := l.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if session, ok := conn.(driver.ExecerContext); ok {
		_, err = session.ExecContext(ctx, l.label, nil)
	} else {
		err = errors.New("the driver's connection has no ExecContext")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("history: labelling a connection: %w", err), conn.Close())
	}
	return conn, nil
}

// transact runs body in a transaction whose writes are op's, and commits. Every
// lasting write to data_buckets from h's pool goes through it, and so replaces
// the label that its connection had before.
func (h *History) transact(ctx context.Context, op Operation, body func(*sqlconn.Tx) error) error {
	return h.db.Transact(ctx, func(tx *sqlconn.Tx) error {
		if _, err := tx.Exec(ctx, op.label()); err != nil {
			return err
		}
		if err := body(tx); err != nil {
			return err
		}
		return tx.Commit(ctx)
	})
}

// Operations returns up to limit operations, newest first. The cursor is 0 at
// first, and then the Cursor of the last one returned. limit is 1 to 1,000.
func (h *History) Operations(ctx context.Context, cursor int64, limit int) ([]Operation, error) {
	if err := checkLimit(limit); err != nil {
		return nil, failed("operations", err, "")
	}
	if cursor == 0 {
		cursor = math.MaxInt64
	}
	found, err := h.operations(ctx, "TRUE", cursor, limit)
	return found, failed("operations", err, logGrant)
}

// Operation returns one operation, or [ErrNotFound] if it has changed nothing or been pruned.
func (h *History) Operation(ctx context.Context, id int64) (Operation, error) {
	op, err := h.operation(ctx, id)
	return op, failed("operation", err, logGrant)
}

func (h *History) operation(ctx context.Context, id int64) (Operation, error) {
	found, err := h.operations(ctx, "operation = "+itoa(id), math.MaxInt64, 1)
	if err != nil {
		return Operation{}, err
	}
	if len(found) == 0 {
		return Operation{}, fmt.Errorf("operation %d: %w", id, ErrNotFound)
	}
	return found[0], nil
}

func (h *History) operations(ctx context.Context, condition string, before int64, limit int) ([]Operation, error) {
	if err := h.checkFormat(ctx); err != nil {
		return nil, err
	}
	const count = "(SELECT COUNT(*) FROM " + table + " AS r WHERE r.operation = "
	rows, err := sqlconn.Select[struct {
		ID, Operation, At, Records, Remainders, Newest int64
		Who, Author, Reason, Command                   string
	}](ctx, h.db, "SELECT id, newest, operation, "+micros("at")+" AS at, who, "+utf8Column("author")+", "+utf8Column("reason")+", "+utf8Column("command")+
		", "+count+"f.operation) - (NOT ("+isRecord+")) AS records, "+count+"-f.operation) AS remainders"+
		" FROM (SELECT MIN(id) AS first_id, MAX(id) AS newest FROM "+table+" WHERE operation > 0 AND "+condition+" GROUP BY operation HAVING first_id < ? ORDER BY first_id DESC LIMIT ?) AS firsts"+
		" STRAIGHT_JOIN "+table+" AS f ON id = first_id ORDER BY id DESC", before, limit)
	if len(rows) == 0 {
		return nil, err
	}
	found := make([]Operation, len(rows))
	var newest int64
	for i, r := range rows {
		newest = max(newest, r.Newest)
		found[i] = Operation{ID: r.Operation, Author: r.Author, Reason: r.Reason, Command: r.Command,
			At: time.UnixMicro(r.At), Who: r.Who, Records: r.Records, Left: r.Remainders, Cursor: r.ID}
	}
	return found, h.countUndone(ctx, found, rows[len(rows)-1].ID, newest)
}

// countUndone follows the chains of some operations' records. Each link turns a
// record from done to undone, or back, so the links count as 1 and -1 in turn.
// It starts from the links of a range of records, since most operations have none.
func (h *History) countUndone(ctx context.Context, operations []Operation, oldest, newest int64) error {
	ids, byID := make([]int64, len(operations)), map[int64]*Operation{}
	for i, op := range operations {
		ids[i], byID[op.ID] = op.ID, &operations[i]
	}
	const undoer = "CAST(l.new_value AS SIGNED)"
	rows, err := sqlconn.Select[struct{ Operation, Undone int64 }](ctx, h.db, "WITH RECURSIVE links (operation, id, turn) AS ("+
		"SELECT r.operation, "+undoer+", 1 FROM "+table+" AS l FORCE INDEX (PRIMARY) STRAIGHT_JOIN "+table+" AS r FORCE INDEX (PRIMARY) ON r.id = -1 - l.id"+
		" WHERE l.id BETWEEN "+itoa(linkID(newest))+" AND "+itoa(linkID(oldest))+" AND r.operation IN "+numberList(ids)+
		" UNION ALL SELECT r.operation, "+undoer+", -r.turn FROM links AS r STRAIGHT_JOIN "+table+" AS l ON l.id = -1 - r.id WHERE "+undoer+" > r.id"+
		") SELECT operation, SUM(turn) AS undone FROM links GROUP BY operation")
	for _, r := range rows {
		byID[r.Operation].Undone = r.Undone
	}
	return err
}
