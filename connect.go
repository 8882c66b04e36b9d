package databucket

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
)

// idleTime is how long an unused connection is kept.
const idleTime = 30 * time.Second

// connect makes Open's pool, learns about its table, and settles set.timeout.
func connect(ctx context.Context, dsn string, set *settings) (*sql.DB, *table, error) {
	cfg, err := parseDSN(dsn)
	if err != nil {
		return nil, nil, err
	}
	set.timeout = cmp.Or(set.timeout, max(cfg.ReadTimeout, 0), defaultTimeout)
	if err := harden(cfg, set); err != nil {
		return nil, nil, err
	}
	db, err := openPool(cfg, set)
	if err != nil {
		return nil, nil, err
	}
	table, err := inspect(ctx, sqlx.NewDb(db, "mysql"))
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("database %q at %s: %w", cfg.DBName, cfg.Addr, err), db.Close())
	}
	if cfg.MaxAllowedPacket > 0 {
		table.maxPacket = min(table.maxPacket, cfg.MaxAllowedPacket)
	}
	if table.galera {
		// Only Galera knows this variable, so the first pool could not set it.
		// 7 makes reads, updates and inserts wait for what other nodes committed.
		if err := errors.Join(db.Close(), cfg.Apply(mysql.AddParam("wsrep_sync_wait", "7"))); err != nil {
			return nil, nil, err
		}
		db, err = openPool(cfg, set)
	}
	return db, table, err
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

// harden overrides whatever could lose or misreport a write.
func harden(cfg *mysql.Config, set *settings) error {
	cfg.InterpolateParams = true
	cfg.ClientFoundRows = false
	cfg.MultiStatements = false
	cfg.ColumnsWithAlias = false
	cfg.CheckConnLiveness = true
	cfg.Logger = driverLog{set.log}
	cfg.ReadTimeout = set.timeout
	for _, d := range []*time.Duration{&cfg.Timeout, &cfg.WriteTimeout} {
		if *d <= 0 || *d > set.timeout {
			*d = set.timeout
		}
	}
	opts := []mysql.Option{
		mysql.AddParam("sql_mode", "'STRICT_ALL_TABLES'"),
		mysql.AddParam("autocommit", "1"),
		mysql.AddParam("completion_type", "0"), // CHAIN would leave a transaction open after COMMIT
		mysql.AddParam("sql_select_limit", "18446744073709551615"),
	}
	if _, chosen := cfg.Params["innodb_lock_wait_timeout"]; !chosen {
		// The server should give up on a lock before we give up on the
		// server: its error is definite, and our timeout is not.
		seconds := max(1, int(set.timeout/time.Second)-2)
		opts = append(opts, mysql.AddParam("innodb_lock_wait_timeout", strconv.Itoa(seconds)))
	}
	if formatted := cfg.FormatDSN(); cfg.Collation == "" && !strings.Contains(formatted[strings.LastIndex(formatted, "/"):], "charset=") {
		opts = append(opts, mysql.Charset("utf8mb4", ""))
	}
	return cfg.Apply(opts...)
}

func openPool(cfg *mysql.Config, set *settings) (*sql.DB, error) {
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(set.maxConns)
	db.SetMaxIdleConns(set.maxConns)
	db.SetConnMaxIdleTime(idleTime)
	return db, nil
}

// driverLog passes on the causes behind the driver's "invalid connection".
type driverLog struct{ log *slog.Logger }

func (l driverLog) Print(v ...any) { l.log.Warn("databucket: driver", "message", fmt.Sprint(v...)) }
