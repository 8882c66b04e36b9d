// Package admin does an operator's work on a database, for the command and for
// the page, which only ask and print.
//
// Every change has one shape. A method such as [Admin.PlanDelete] or [Admin.PlanUndo]
// works out a [Plan], and changes nothing. [Plan.Changes] is its preview. [Plan.Apply]
// makes it as one operation that history can undo, and gives a [Result].
package admin

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/staff"
)

// A Config says how to [Dial].
type Config struct {
	DSN      string
	Timeout  time.Duration // of one statement
	MaxConns int           // 0 means 4
	// PlayerKeys are the operator's patterns for a player's global keys, such as {id}-*.
	PlayerKeys []string
}

// An Admin is the way to one database. It is safe for concurrent use.
type Admin struct {
	Where string // the database and its address, for questions

	config    Config
	pool      *sqlconn.Pool
	db        *sqlconn.Client
	server    sqlconn.Server
	collation string        // of the key column
	skew      time.Duration // of the database's clock, against ours

	mu      sync.Mutex
	store   *databucket.Store // nil until it is needed
	history *history.History  // likewise
}

// Dial connects to a database whose table may be of any era, or missing.
func Dial(ctx context.Context, config Config) (_ *Admin, err error) {
	if err := checkPatterns(config.PlayerKeys); err != nil {
		return nil, refusal(err)
	}
	a := &Admin{config: config}
	if a.pool, a.server, err = sqlconn.Dial(ctx, a.poolConfig(cmp.Or(config.MaxConns, 4))); err != nil {
		return nil, err
	}
	a.db, a.Where = a.pool.NewClient(), "the "+a.server.Name
	if a.collation, err = layout.KeyCollation(ctx, a.db); err == nil {
		a.skew, _, err = measureSkew(ctx, a.db)
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// measureSkew returns how far the database's clock is ahead of ours, and by how much that may be wrong.
func measureSkew(ctx context.Context, db *sqlconn.Client) (skew, doubt time.Duration, err error) {
	sent := time.Now()
	seconds, err := sqlconn.Select[float64](ctx, db, "SELECT @@timestamp")
	if err != nil {
		return 0, 0, err
	}
	doubt = time.Since(sent) / 2
	return time.UnixMicro(int64(seconds[0] * 1e6)).Sub(sent.Add(doubt)), doubt, nil
}

// Now is the time by the database's clock, which decides what has expired.
func (a *Admin) Now() time.Time { return time.Now().Add(a.skew) }

// CheckTable returns [databucket.ErrSchema] if zones could not use the table.
// So does every method that reads or changes buckets.
func (a *Admin) CheckTable(ctx context.Context) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.store == nil {
		a.store, err = a.openStore(ctx)
	}
	return err
}

// OpenHistory connects at its first call. [Admin.Close] closes what it returns.
func (a *Admin) OpenHistory(ctx context.Context) (_ *history.History, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.history == nil {
		a.history, err = history.Open(ctx, a.config.DSN, a.config.Timeout)
	}
	return a.history, err
}

// Roster returns the staff who may use the page.
func (a *Admin) Roster(now func() time.Time) *staff.Roster { return staff.New(a.db, now) }

func (a *Admin) openStore(ctx context.Context, more ...databucket.Option) (*databucket.Store, error) {
	return databucket.Open(ctx, a.config.DSN,
		append(more, databucket.WithRefreshInterval(0), databucket.WithPurgeInterval(0), databucket.WithTimeout(a.config.Timeout), databucket.WithLogger(nil))...)
}

func (a *Admin) poolConfig(conns int) sqlconn.Config {
	return sqlconn.Config{DSN: a.config.DSN, Timeout: a.config.Timeout, MaxConns: conns, Log: slog.New(slog.DiscardHandler)}
}

// patiently gives work a pool on which a statement may run for days, as one that
// reads or alters the whole table must. The timeout still bounds its wait for a
// table's lock.
func (a *Admin) patiently(ctx context.Context, work func(*sqlconn.Pool) error) error {
	config := a.poolConfig(2)
	config.Timeout, config.TableLockWait = 7*24*time.Hour, max(time.Second, a.config.Timeout.Truncate(time.Second))
	dialing, cancel := context.WithTimeout(ctx, a.config.Timeout)
	defer cancel()
	pool, _, err := sqlconn.Dial(dialing, config)
	if err != nil {
		return err
	}
	return errors.Join(work(pool), pool.Close())
}

// Close ends the connections.
func (a *Admin) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := a.pool.Close()
	if a.store != nil {
		err = errors.Join(err, a.store.Close())
	}
	if a.history != nil {
		err = errors.Join(err, a.history.Close())
	}
	return err
}

// A Progress hears how much of a stage of long work is done. It may be nil.
type Progress func(doing string, done int64)

func (p Progress) report(doing string, done int64) {
	if p != nil {
		p(doing, done)
	}
}

// fold gives one spelling to keys which differ only in the case of ASCII
// letters, if the table holds such keys equal.
func (a *Admin) fold(key string) string {
	if !strings.HasSuffix(a.collation, "_ci") {
		return key
	}
	turkish := strings.Contains(a.collation, "_turkish_") || strings.Contains(a.collation, "_tr_") // where I is not i
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' && (r != 'I' || !turkish) {
			return r + 'a' - 'A'
		}
		return r
	}, key)
}

// isExpired matches the rows that have expired.
const isExpired = "(COALESCE(expires, 0) BETWEEN 1 AND UNIX_TIMESTAMP() - 1)"

func hasExpired(expires, now time.Time) bool { return !expires.IsZero() && expires.Unix() < now.Unix() }
