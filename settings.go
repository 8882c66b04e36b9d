package databucket

import (
	"errors"
	"log/slog"
	"time"
)

const (
	defaultRefreshInterval = 10 * time.Second
	defaultTimeout         = 5 * time.Second
	// Servers allow 151 connections unless told otherwise, for all zones together.
	defaultMaxConns = 4
)

// An Option configures [Open] or [New]. Forks inherit it.
type Option func(*settings) error

type settings struct {
	refreshInterval time.Duration
	timeout         time.Duration // 0: not chosen
	maxConns        int
	preparedReads   bool
	clock           func() time.Time
	log             *slog.Logger
}

func newSettings(opts []Option) (settings, error) {
	s := settings{
		refreshInterval: defaultRefreshInterval,
		maxConns:        defaultMaxConns,
		clock:           time.Now,
		log:             slog.Default(),
	}
	for _, opt := range opts {
		if err := opt(&s); err != nil {
			return s, err
		}
	}
	return s, nil
}

// now is the store's clock, in the table's unit.
func (s *settings) now() int64 { return s.clock().Unix() }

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

// WithClock sets the clock that decides expiry. The default is [time.Now].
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
// whatever its context allows. The default is the DSN's readTimeout, or else
// 5 seconds.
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
// faster and holds one statement on each connection. It is off by default
// because the server's max_prepared_stmt_count is shared, and at that limit
// other programs fail too. A store that meets the limit gives its statements
// back, reads without them, and tries again a minute later.
func WithPreparedReads() Option {
	return func(s *settings) error {
		s.preparedReads = true
		return nil
	}
}
