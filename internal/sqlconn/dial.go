package sqlconn

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	// DefaultTimeout is for a caller who chose none.
	DefaultTimeout = 5 * time.Second
	// lifetime moves a pool that only reads to the new primary after a switchover.
	lifetime = 50 * time.Second
)

// A Config says how to [Dial].
type Config struct {
	DSN      string
	Timeout  time.Duration // 0: the DSN's readTimeout, or else DefaultTimeout
	MaxConns int
	Lifetime time.Duration // of a connection; 0 is the default
	// TableLockWait, unless 0, is a shorter wait for table locks than the timeout gives.
	// It is for DDL, whose wait stops other writers. So on such a pool, a
	// statement whose wait has run out gets no second try.
	TableLockWait time.Duration
	Log           *slog.Logger
	Wrap          func(driver.Connector) driver.Connector // may be nil
}

// Dial makes a pool whose sessions behave alike whatever the DSN and the
// server's defaults say, and describes the server. No error has the password.
func Dial(ctx context.Context, config Config) (*Pool, Server, error) {
	cfg, err := parseDSN(config.DSN)
	if err != nil {
		return nil, Server{}, err
	}
	timeout := cmp.Or(config.Timeout, max(cfg.ReadTimeout, 0), DefaultTimeout)
	if err := harden(cfg, config.Log); err != nil {
		return nil, Server{}, err
	}
	if config.TableLockWait > 0 {
		if cfg.Params == nil {
			cfg.Params = map[string]string{}
		}
		cfg.Params["lock_wait_timeout"] = fmt.Sprint(config.TableLockWait.Seconds())
	}
	base, err := mysql.NewConnector(cfg)
	if err != nil {
		// ParseDSN has checked the rest. Of what harden adds, only a character set can be refused.
		return nil, Server{}, fmt.Errorf("the DSN's character set would corrupt text; give it charset=utf8mb4: %w", err)
	}
	c := &connector{base: base}
	var wrapped driver.Connector = c
	if config.Wrap != nil {
		wrapped = config.Wrap(c)
		if wrapped == nil {
			return nil, Server{}, errors.New("the connector's wrapper returned nil")
		}
	}
	db := sql.OpenDB(wrapped)
	db.SetMaxOpenConns(config.MaxConns)
	db.SetMaxIdleConns(config.MaxConns)
	db.SetConnMaxLifetime(cmp.Or(config.Lifetime, lifetime))
	pool := Borrow(db, timeout)
	c.pool, pool.dialed = pool, true
	server, err := pool.configure(ctx, cfg, config.TableLockWait == 0)
	if err == nil && !c.used.Load() {
		err = errors.New("the connector's wrapper makes connections of its own, which are not set up; it must use the connector that it is given")
	}
	if err != nil {
		return nil, server, errors.Join(fmt.Errorf("%s: %w", server.Name, err), pool.Close())
	}
	return pool, server, nil
}

var networkName = regexp.MustCompile(`^[\w-]+$`)

// parseDSN never repeats the driver's complaint, which can quote a password
// that a typing slip moved into another field.
func parseDSN(dsn string) (cfg *mysql.Config, err error) {
	defer func() {
		if recover() != nil { // the driver's answer to one old option
			cfg, err = nil, errors.New("invalid DSN: the driver no longer has the strict option")
		}
	}()
	cfg, err = mysql.ParseDSN(dsn)
	if err != nil || !networkName.MatchString(cfg.Net) || strings.Contains(cfg.DBName, "@") {
		return nil, errors.New("invalid DSN: want user:password@tcp(host:port)/database?option=value, with go-sql-driver/mysql's options")
	}
	if cfg.DBName == "" {
		return nil, errors.New("invalid DSN: it names no database after the slash")
	}
	return cfg, nil
}

// harden overrides the driver's options that could lose or misreport a write.
func harden(cfg *mysql.Config, log *slog.Logger) error {
	cfg.InterpolateParams = true
	cfg.ClientFoundRows = true // no trigger can change how many rows a WHERE matched
	cfg.MultiStatements = false
	cfg.ColumnsWithAlias = false
	cfg.RejectReadOnly = false // it would hide the server's message
	cfg.CheckConnLiveness = true
	cfg.ReadTimeout, cfg.WriteTimeout = 0, 0 // leases keep the time, and can say that it ran out
	cfg.Logger = driverLog{log}
	if formatted := cfg.FormatDSN(); strings.Contains(formatted[strings.LastIndex(formatted, "/"):], "charset=") {
		return nil
	}
	// Naming the charset makes the driver send it, which overrides the server's init_connect.
	charset, _, _ := strings.Cut(cfg.Collation, "_")
	return cfg.Apply(mysql.Charset(cmp.Or(charset, "utf8mb4"), cfg.Collation))
}

// driverLog passes on the causes behind the driver's "invalid connection".
type driverLog struct{ log *slog.Logger }

func (l driverLog) Print(v ...any) { l.log.Warn("databucket: driver", "message", fmt.Sprint(v...)) }
