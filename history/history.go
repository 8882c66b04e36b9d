// Package history records each change to data_buckets, takes back chosen
// changes, and puts buckets back as they were at a time. Triggers do the
// recording, so it sees C++ zones and web editors too. It is off until
// [History.Enable]. See docs/history.md.
package history

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A History is the way to one database's history. It is safe for concurrent use.
type History struct {
	pool   *sqlconn.Pool
	db     *sqlconn.Client
	config sqlconn.Config
	server sqlconn.Server
}

// Open connects to the database that dsn names. No statement waits longer than
// timeout, or than 5 seconds if that is 0.
func Open(ctx context.Context, dsn string, timeout time.Duration) (*History, error) {
	// While a CREATE TRIGGER waits for the table, every zone waits behind it.
	config := sqlconn.Config{DSN: dsn, Timeout: timeout, MaxConns: 8, TableLockWait: time.Second, Log: slog.New(slog.DiscardHandler)}
	pool, server, err := sqlconn.Dial(ctx, config)
	if err != nil {
		return nil, failed("open", err, "")
	}
	return &History{pool, pool.NewClient(), config, server}, nil
}

// Close ends the connections. Recording goes on.
func (h *History) Close() error { return h.pool.Close() }

// Now returns the time by the database's clock, which dates the records.
func (h *History) Now(ctx context.Context) (time.Time, error) {
	now, err := clockOf(ctx, h.db)
	return now, failed("now", err, "")
}

func clockOf(ctx context.Context, db sqlconn.Source) (time.Time, error) {
	now, err := one[int64](ctx, db, "SELECT "+micros("UTC_TIMESTAMP(6)"))
	return time.UnixMicro(now), err
}

// one returns a query's first row, or the zero T if it has none.
func one[T any](ctx context.Context, from sqlconn.Source, query string, args ...any) (first T, err error) {
	rows, err := sqlconn.Select[T](ctx, from, query, args...)
	return append(slices.Clip(rows), first)[0], err
}

func exec(ctx context.Context, db *sqlconn.Client, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.Exec(ctx, sqlconn.Statement{Query: statement}); err != nil {
			return err
		}
	}
	return nil
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

// idIn is the condition for some rows. There must be at least one.
func idIn(ids []int64) string { return "id IN " + numberList(ids) }

func numberList(ids []int64) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = itoa(id)
	}
	return "(" + strings.Join(texts, ", ") + ")"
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
