package databucket

import (
	"database/sql/driver"
	"errors"
	"log/slog"
	"time"
)

const (
	defaultRefreshInterval = 10 * time.Second
	defaultWatchInterval   = time.Second
	defaultPurgeInterval   = time.Hour
	// Servers allow 151 connections unless told otherwise, for all zones together.
	defaultMaxConns = 4
)

var errNilOption = errors.New("an option is nil")

// An Option configures [Open] or [New]. Forks inherit it.
type Option func(*settings) error

type settings struct {
	refreshInterval time.Duration
	watchInterval   time.Duration
	purgeInterval   time.Duration
	timeout         time.Duration // 0: not chosen
	maxConns        int
	preparedReads   bool
	strictHolds     bool
	wrapConnector   func(driver.Connector) driver.Connector
	sessionQueue    QueueConfig
	clock           func() time.Time // nil: the database's
	log             *slog.Logger
}

func newSettings(opts []Option) (*settings, error) {
	s := &settings{
		refreshInterval: defaultRefreshInterval,
		watchInterval:   defaultWatchInterval,
		maxConns:        defaultMaxConns,
		log:             slog.Default(),
	}
	for _, opt := range opts {
		if opt == nil {
			return nil, errNilOption
		}
		if err := opt(s); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// WithRefreshInterval sets the longest time from one background refresh to the
// next. The default is 10 seconds, and 0 turns them off. A store and its forks
// refresh together. See [Store.Refresh].
func WithRefreshInterval(d time.Duration) Option {
	return func(s *settings) error {
		if d < 0 {
			return errors.New("the refresh interval is negative")
		}
		s.refreshInterval = d
		return nil
	}
}

// WithWatchInterval sets the time from one poll of the watched keys to the
// next. The default is 1 second. See [Store.Watch].
func WithWatchInterval(d time.Duration) Option {
	return func(s *settings) error {
		if d <= 0 {
			return errors.New("the watch interval is not positive")
		}
		s.watchInterval = d
		return nil
	}
}

// WithPurgeInterval sets how often a store and its forks delete the rows that
// expired over a day ago. The default is an hour for [Open], and 0, which is
// never, for [New]. See [Store.Purge].
func WithPurgeInterval(d time.Duration) Option {
	return func(s *settings) error {
		if d < 0 {
			return errors.New("the purge interval is negative")
		}
		s.purgeInterval = d
		return nil
	}
}

// WithSessionQueue configures the queue that a store's sessions share. Each fork
// has such a queue of its own. See [Store.Enter].
func WithSessionQueue(config QueueConfig) Option {
	return func(s *settings) error {
		s.sessionQueue = config
		return config.check()
	}
}

// WithClock sets the clock that decides expiry. It is for tests. By default a store
// goes by the database's clock, so that zones agree whatever their own clocks say.
func WithClock(now func() time.Time) Option {
	return func(s *settings) error {
		if now == nil {
			return errors.New("the clock is nil")
		}
		s.clock = now
		return nil
	}
}

// WithLogger sets the logger; nil discards. The default is [slog.Default].
// Failed refreshes are warnings. At debug level, each read says where its
// answer came from. Values are never logged.
func WithLogger(log *slog.Logger) Option {
	return func(s *settings) error {
		s.log = log
		if log == nil {
			s.log = slog.New(slog.DiscardHandler)
		}
		return nil
	}
}

// WithTimeout sets how long a call waits for the database before it fails,
// whatever its context allows. The error matches [context.DeadlineExceeded].
// The default is the DSN's readTimeout, or else 5 seconds. With less than 5,
// writes that queue on a locked row can end as [ErrUnknownOutcome].
func WithTimeout(d time.Duration) Option {
	return func(s *settings) error {
		if d <= 0 {
			return errors.New("the timeout is not positive")
		}
		s.timeout = d
		return nil
	}
}

// WithMaxConns sets the size of the pool that [Open] makes and its forks
// share. The default is 4. [New] leaves the caller's pool as it is.
func WithMaxConns(n int) Option {
	return func(s *settings) error {
		if n < 1 {
			return errors.New("the pool needs at least one connection")
		}
		s.maxConns = n
		return nil
	}
}

// WithPreparedReads makes single reads use a prepared statement, which is
// faster and keeps one statement on each connection. It is off by default
// because the server's max_prepared_stmt_count is shared, and at that limit
// other programs fail too. A store that meets the limit gives its statements
// back, reads without them, and tries again a minute later. It has no effect on
// a store from [New].
func WithPreparedReads() Option {
	return func(s *settings) error {
		s.preparedReads = true
		return nil
	}
}

// WithStrictHolds makes a store write only to the clients and bots that it holds,
// from the start. Without it, that begins with the store's first [Store.Acquire]
// or [Store.Enter] of one.
func WithStrictHolds() Option {
	return func(s *settings) error {
		s.strictHolds = true
		return nil
	}
}

// WithConnector wraps the connector of the pool that [Open] makes, as tracing
// packages such as otelsql need. [New] leaves the caller's pool as it is.
func WithConnector(wrap func(driver.Connector) driver.Connector) Option {
	return func(s *settings) error {
		if wrap == nil {
			return errors.New("the connector's wrapper is nil")
		}
		s.wrapConnector = wrap
		return nil
	}
}

// A ReadOption changes one read.
type ReadOption interface{ applyRead(readOptions) readOptions }

// A WriteOption changes one write.
type WriteOption interface {
	applyWrite(writeOptions) writeOptions
}

// A DeleteOption changes one deletion.
type DeleteOption interface {
	applyDelete(writeOptions) writeOptions
}

// A KeyOption changes one read, write or deletion.
type KeyOption interface {
	ReadOption
	WriteOption
	DeleteOption
}

// Fresh makes a read ask the database even if the cache has an answer.
func Fresh() ReadOption { return freshOption{} }

// CachedOnly makes a read never wait for the database. What the cache cannot
// answer is [ErrNotCached], never a miss. If that is an ASCII key of a loaded
// owner, the store reads it in the background, for the next tick.
func CachedOnly() ReadOption { return cachedOnlyOption{} }

// Literal makes the dots in a key ordinary characters. It reaches the rows
// that EQEmu wrote before a dot meant nesting.
func Literal() KeyOption { return literalOption{} }

// Unheld makes one call neither need nor check a hold on its owner. It is for
// writes to a player who may be anywhere, such as mail or an auction's payout.
// Given to [Store.Once] it covers the receipt; each call on the Tx takes its own.
func Unheld() KeyOption { return unheldOption{} }

// KeepExpiry leaves a live bucket's expiry as it is. An [Expiry] given with it
// applies only if the write creates the bucket.
func KeepExpiry() WriteOption { return keepOption{} }

// Options pass by value, so that a cached read allocates nothing.
type (
	readOptions  struct{ fresh, cachedOnly, literal, unheld, hasNil bool }
	writeOptions struct {
		expiry                              Expiry
		keep, literal, unheld, json, hasNil bool
	}

	freshOption      struct{}
	cachedOnlyOption struct{}
	literalOption    struct{}
	unheldOption     struct{}
	keepOption       struct{}
	jsonOption       bool
)

func (freshOption) applyRead(o readOptions) readOptions       { o.fresh = true; return o }
func (cachedOnlyOption) applyRead(o readOptions) readOptions  { o.cachedOnly = true; return o }
func (literalOption) applyRead(o readOptions) readOptions     { o.literal = true; return o }
func (literalOption) applyDelete(o writeOptions) writeOptions { o.literal = true; return o }
func (literalOption) applyWrite(o writeOptions) writeOptions  { o.literal = true; return o }
func (unheldOption) applyRead(o readOptions) readOptions      { o.unheld = true; return o }
func (unheldOption) applyDelete(o writeOptions) writeOptions  { o.unheld = true; return o }
func (unheldOption) applyWrite(o writeOptions) writeOptions   { o.unheld = true; return o }
func (keepOption) applyWrite(o writeOptions) writeOptions     { o.keep = true; return o }
func (j jsonOption) applyWrite(o writeOptions) writeOptions   { o.json = bool(j); return o }
func (e Expiry) applyWrite(o writeOptions) writeOptions       { o.expiry = e; return o }

func forRead(opts []ReadOption) (o readOptions) {
	for _, opt := range opts {
		if opt == nil {
			return readOptions{hasNil: true}
		}
		o = opt.applyRead(o)
	}
	return o
}

func forWrite(opts []WriteOption) (o writeOptions) {
	for _, opt := range opts {
		if expiry, isPointer := opt.(*Expiry); opt == nil || isPointer && expiry == nil {
			return writeOptions{hasNil: true}
		}
		o = opt.applyWrite(o)
	}
	return o
}

func forDelete(opts []DeleteOption) (o writeOptions) {
	for _, opt := range opts {
		if opt == nil {
			return writeOptions{hasNil: true}
		}
		o = opt.applyDelete(o)
	}
	return o
}
