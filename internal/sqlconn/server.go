package sqlconn

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
)

// A Server is what a pool's users must know of its server and sessions.
type Server struct {
	Name      string // the database and its address, for messages
	Version   string // as the server spells it, for messages
	Charset   string // of the connections: utf8mb4, or a set of one byte for each character
	MaxPacket int    // the most bytes in a statement
	// Cluster is true of Galera and Group Replication, whose nodes share no
	// locks: only writes to the same row conflict.
	Cluster bool
	// ReadCommitted says that a locking read of an absent row locks nothing.
	// Otherwise it locks the gap, and two such readers who insert there deadlock.
	ReadCommitted bool
}

// commonSettings are understood by every server. The session's own SET comes
// after the DSN's, and so overrides it.
const commonSettings = "SET sql_mode = 'STRICT_ALL_TABLES', autocommit = 1, unique_checks = 1, sql_safe_updates = 0" +
	", completion_type = 0" + // CHAIN would leave a transaction open after COMMIT
	", sql_select_limit = 18446744073709551615, max_sort_length = 1024"

// abandonAfter is how long the server keeps the session, and so the locks, of a
// client that has gone silent.
const abandonAfter = 25 * time.Second

const showVariables = `SHOW VARIABLES WHERE variable_name IN ('character_set_client', 'character_set_connection',
	'character_set_results', 'max_allowed_packet', 'wait_timeout', 'innodb_lock_wait_timeout', 'lock_wait_timeout',
	'version', 'log_bin', 'binlog_format', 'transaction_isolation', 'wsrep_on', 'group_replication_group_name')`

// A selector is a *sqlx.DB or a [Client].
type selector interface {
	SelectContext(ctx context.Context, dest any, query string, args ...any) error
}

// serverVariables has the values of showVariables, by name.
type serverVariables map[string]string

func readVariables(ctx context.Context, db selector) (serverVariables, error) {
	var rows []struct {
		Name  string `db:"Variable_name"`
		Value string `db:"Value"`
	}
	if err := db.SelectContext(ctx, &rows, showVariables); err != nil {
		return nil, err
	}
	variables := serverVariables{}
	for _, row := range rows {
		variables[row.Name] = row.Value
	}
	return variables, nil
}

func (v serverVariables) galera() bool { return v["wsrep_on"] == "ON" }

func (v serverVariables) groupReplication() bool { return v["group_replication_group_name"] != "" }

// IsCluster finds [Server.Cluster] for a pool that Dial did not make.
func IsCluster(ctx context.Context, db *sqlx.DB) (bool, error) {
	variables, err := readVariables(ctx, db)
	return variables.galera() || variables.groupReplication(), err
}

// configure asks the first session about the server, and decides how all
// later ones are set up.
func (p *Pool) configure(ctx context.Context, cfg *mysql.Config, allowSecondTry bool) (Server, error) {
	server := Server{Name: fmt.Sprintf("database %q at %s", cfg.DBName, cfg.Addr)}
	variables, err := readVariables(ctx, p.NewClient())
	if err != nil {
		return server, err
	}
	number := func(name string) int {
		n, _ := strconv.Atoi(variables[name]) // every server has them
		return n
	}
	server.Version = variables["version"]
	settings := []string{commonSettings}
	set := func(name, value string) { settings = append(settings, name+" = "+value) }

	if server.Charset, err = chooseCharset(variables); err != nil {
		return server, err
	}
	for _, name := range []string{"character_set_client", "character_set_connection", "character_set_results"} {
		set(name, "'"+server.Charset+"'")
	}
	server.MaxPacket = number("max_allowed_packet")
	if cfg.MaxAllowedPacket > 0 {
		server.MaxPacket = min(server.MaxPacket, cfg.MaxAllowedPacket)
	}

	waits := newLockWaits(p.timeout)
	for name, wait := range map[string]*time.Duration{"innodb_lock_wait_timeout": &waits.row, "lock_wait_timeout": &waits.table} {
		if _, chosen := cfg.Params[name]; chosen { // a DSN may only shorten it
			*wait = min(*wait, time.Duration(number(name))*time.Second)
		}
	}
	if !allowSecondTry || !waits.hasSecondTry() {
		waits = waits.withoutSecondTry()
	}
	p.waits, settings = waits, append(settings, waits.firstSettings())

	silence := abandonAfter
	if _, chosen := cfg.Params["wait_timeout"]; chosen {
		silence = time.Duration(number("wait_timeout")) * time.Second
	}
	set("wait_timeout", strconv.Itoa(int(silence/time.Second)))
	// We must drop an idle connection before the server does, and database/sql
	// may take twice this time to do so.
	p.db.SetConnMaxIdleTime(min(silence, abandonAfter) * 12 / 25)

	// READ COMMITTED cannot write under a statement binlog. Each session looks
	// for itself, since it may reach another server.
	isolation, level := "tx_isolation", "'READ-COMMITTED'"
	if variables["transaction_isolation"] != "" {
		isolation = "transaction_isolation"
	}
	if variables["binlog_format"] != "" {
		level = "IF(@@log_bin AND @@binlog_format = 'STATEMENT', 'REPEATABLE-READ', " + level + ")"
	}
	set(isolation, level)
	server.ReadCommitted = variables["log_bin"] != "ON" || variables["binlog_format"] != "STATEMENT"

	// On a cluster, each statement first waits for what other nodes have committed.
	if variables.galera() {
		server.Cluster = true
		set("wsrep_sync_wait", "7")
		set("wsrep_dirty_reads", "0")
	} else if variables.groupReplication() {
		server.Cluster = true
		set("group_replication_consistency", "'BEFORE'")
		// Outside a transaction, a trigger's statement waits again. By then it has
		// locked the row, which the write that it waits for may need.
		p.noAutocommit = true
	}
	p.connector.setup.Store(new(strings.Join(settings, ", ")))
	p.connector.retireAll()
	return server, nil
}

// multibyteCharsets cannot carry UTF-8 unchanged, and in some of them the
// driver's escaping goes wrong.
var multibyteCharsets = []string{"big5", "cp932", "eucjpms", "euckr", "gb18030", "gb2312", "gbk", "sjis", "ujis"}

func chooseCharset(variables serverVariables) (string, error) {
	charset := variables["character_set_client"]
	switch {
	case charset != variables["character_set_connection"] || charset != variables["character_set_results"]:
		return "", fmt.Errorf("the connection sends %s, compares in %s and receives %s; give the DSN a charset, and no character_set options",
			charset, variables["character_set_connection"], variables["character_set_results"])
	case slices.Contains(multibyteCharsets, charset):
		return "", fmt.Errorf("the connection's character set, %s, would corrupt text; give the DSN charset=utf8mb4", charset)
	case strings.HasPrefix(charset, "utf8"):
		return "utf8mb4", nil // utf8mb3 would read stored emoji as question marks
	}
	return charset, nil
}
