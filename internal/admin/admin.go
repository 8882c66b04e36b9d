// Package admin does an operator's work on a database, for the command and for
// the page. It prints nothing. A change is first a [Plan], which can be shown,
// and is then applied as one operation that history can undo.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// ErrAbsent reports that there is no bucket to read or change.
var ErrAbsent = errors.New("no such bucket")

// A Config says how to [Open].
type Config struct {
	DSN      string
	Timeout  time.Duration // of one statement
	MaxConns int           // 0 means 4
}

// An Admin is the way to one database. It is safe for concurrent use.
type Admin struct {
	Store   *databucket.Store // for reads; nil if the table is unusable
	History *history.History
	DB      *sqlconn.Client
	Where   string // the database and its address, for questions

	config    Config
	pool      *sqlconn.Pool
	server    sqlconn.Server
	collation string // of the key column
	schemaErr error  // why Store is nil
}

// Open connects. With [databucket.ErrSchema] it also returns an Admin, which
// can only examine and migrate the table.
func Open(ctx context.Context, config Config) (*Admin, error) {
	config.MaxConns = cmp.Or(config.MaxConns, 4)
	a := &Admin{config: config}
	a.Store, a.schemaErr = a.openStore(ctx)
	if a.schemaErr != nil && !errors.Is(a.schemaErr, databucket.ErrSchema) {
		return nil, a.schemaErr
	}
	var err error
	if a.pool, a.server, err = sqlconn.Dial(ctx, a.poolConfig(config.MaxConns)); err == nil {
		a.DB, a.Where = a.pool.NewClient(), "the "+a.server.Name
		a.collation, err = layout.KeyCollation(ctx, a.DB)
	}
	if err == nil {
		a.History, err = history.Open(ctx, config.DSN, config.Timeout)
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, a.schemaErr
}

func (a *Admin) openStore(ctx context.Context, more ...databucket.Option) (*databucket.Store, error) {
	return databucket.Open(ctx, a.config.DSN,
		append(more, databucket.WithRefreshInterval(0), databucket.WithTimeout(a.config.Timeout), databucket.WithLogger(nil))...)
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
func (a *Admin) Close() (err error) {
	if a.Store != nil {
		err = a.Store.Close()
	}
	if a.pool != nil {
		err = errors.Join(err, a.pool.Close())
	}
	if a.History != nil {
		err = errors.Join(err, a.History.Close())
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

// isPlaceholder matches the rows with which a transaction locks an absent key. They are no buckets.
const isPlaceholder = "(value IS NULL AND expires <=> 1)"

// isExpired matches the rows that have expired by this machine's clock, as a store's reads do.
func isExpired() string {
	return fmt.Sprintf("(COALESCE(expires, 0) BETWEEN 1 AND %d)", time.Now().Unix()-1)
}

func hasExpired(expires time.Time) bool {
	return !expires.IsZero() && expires.Unix() < time.Now().Unix()
}

// UnixExpiry spells an expiry as the table does, with 0 for never.
func UnixExpiry(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}

func expiryTime(unix int64) time.Time {
	if unix == 0 {
		return time.Time{}
	}
	return time.Unix(unix, 0)
}
