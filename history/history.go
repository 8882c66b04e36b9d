// Package history records each change to data_buckets, and puts buckets back as
// they were. Triggers do the recording, so it sees C++ zones and web editors
// too. It is off until [History.Enable]. See docs/history.md.
package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// ErrNotCovered reports a time since which history is not whole.
var ErrNotCovered = errors.New("history does not cover that time")

// A History is the way to one database's history. It is safe for concurrent use.
type History struct {
	pool *sqlconn.Pool
	db   *sqlconn.Client
}

// Open connects to the database that dsn names. No statement waits longer than
// timeout, or than 5 seconds if that is 0.
func Open(ctx context.Context, dsn string, timeout time.Duration) (*History, error) {
	// While a CREATE TRIGGER waits for the table, every zone waits behind it.
	pool, _, err := sqlconn.Dial(ctx, sqlconn.Config{
		DSN: dsn, Timeout: timeout, MaxConns: 2, TableLockWait: time.Second, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, failed("open", err, "")
	}
	return &History{pool, pool.NewClient()}, nil
}

// Close ends the connections. Recording goes on.
func (h *History) Close() error { return h.pool.Close() }

// Now returns the time by the database's clock, which dates the records.
func (h *History) Now(ctx context.Context) (time.Time, error) {
	now, err := one[int64](ctx, h.db, "SELECT "+micros("UTC_TIMESTAMP(6)"))
	return time.UnixMicro(now), failed("now", err, "")
}

// Prune deletes the records from before a time, a few at once, and returns how
// many. It tells progress, unless that is nil, the count after each step.
func (h *History) Prune(ctx context.Context, before time.Time, progress func(deleted int64)) (deleted int64, err error) {
	// Coverage shrinks first, so that a prune which is cut short misleads nobody.
	_, err = h.db.Exec(ctx, sqlconn.Statement{
		Query: "UPDATE " + table + " SET at = GREATEST(at, LEAST(CAST(? AS datetime(6)), UTC_TIMESTAMP(6))) WHERE id = " + markID, Args: []any{sqlTime(before)},
	})
	for err == nil {
		var ids []string
		ids, err = sqlconn.Select[string](ctx, h.db, "SELECT id FROM "+table+" FORCE INDEX (by_time) WHERE at < ? AND id > 0 ORDER BY at LIMIT 500", sqlTime(before))
		if len(ids) == 0 {
			break
		}
		// By primary key, so that it locks no gap into which a trigger must insert.
		var result sqlconn.Result
		result, err = h.db.Exec(ctx, sqlconn.Statement{Query: "DELETE " + table + " FROM " + table + " FORCE INDEX (PRIMARY) WHERE id IN (" + strings.Join(ids, ", ") + ")"})
		deleted += result.Rows
		if progress != nil {
			progress(deleted)
		}
	}
	return deleted, failed("prune", unlessNoTable(err), "SELECT, UPDATE, DELETE ON "+table)
}

// Count returns how many records [History.Prune] would delete.
func (h *History) Count(ctx context.Context, before time.Time) (int64, error) {
	n, err := one[int64](ctx, h.db, "SELECT COUNT(*) FROM "+table+" WHERE at < ? AND id > 0", sqlTime(before))
	return n, failed("count", unlessNoTable(err), "SELECT ON "+table)
}

// The numbers of the servers' errors that have a meaning here.
const (
	errDatabaseDenied = 1044
	errTableDenied    = 1142
	errColumnDenied   = 1143
	errNeedsPrivilege = 1227
	errBinlogNeeds    = 1419
)

func denied(err error) bool {
	return sqlconn.ServerError(err, errDatabaseDenied, errTableDenied, errColumnDenied, errNeedsPrivilege)
}

func unlessNoTable(err error) error {
	if sqlconn.ServerError(err, sqlconn.NoTable) {
		return nil
	}
	return err
}

// failed names the operation, and the grant or step that would mend it. It returns nil for nil.
func failed(op string, err error, grant string) error {
	var remedy string
	switch {
	case err == nil:
		return nil
	case denied(err) && grant != "":
		remedy = "; the account needs GRANT " + grant
	case sqlconn.ServerError(err, errBinlogNeeds):
		remedy = "; with binary logging the account needs GRANT SUPER ON *.*, or else SET GLOBAL log_bin_trust_function_creators = 1"
	case sqlconn.ServerError(err, sqlconn.LockWait):
		remedy = "; a backup or a long transaction has the table, so try again"
	case sqlconn.ServerError(err, sqlconn.NoTable) && strings.Contains(err.Error(), table):
		remedy = "; history is not enabled"
	}
	return fmt.Errorf("history: %s: %w%s", op, err, remedy)
}

// one returns a query's first row, or the zero T if it has none.
func one[T any](ctx context.Context, from sqlconn.Source, query string, args ...any) (first T, err error) {
	rows, err := sqlconn.Select[T](ctx, from, query, args...)
	return append(slices.Clip(rows), first)[0], err
}

// Times travel as numbers and as text, which no session's time zone or DSN option changes.

func micros(datetime string) string {
	return "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', " + datetime + ")"
}

func sqlTime(t time.Time) string {
	if t.Unix() < 0 {
		t = time.Unix(0, 0)
	}
	return t.UTC().Format("2006-01-02 15:04:05.000000")
}
