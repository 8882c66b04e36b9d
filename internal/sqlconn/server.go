package sqlconn

import (
	"context"
	"database/sql"
	"errors"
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
	// SkipLocked says that the server has SELECT ... SKIP LOCKED.
	SkipLocked bool
	// Borrowed says that the sessions are the caller's. An UPDATE's count may then
	// leave out rows that had the new values already, and a statement outside a
	// transaction may run at REPEATABLE READ.
	Borrowed bool
}

// A profile is what a pool has decided about its sessions. It never changes.
type profile struct {
	server        Server
	greetingQuery string
	// noAutocommit puts even a single write in a transaction.
	noAutocommit bool

	checked []string // the variables in the greeting of a borrowed pool's session

	setup   string        // the SET for each session of a pool from Dial
	silence time.Duration // the wait_timeout in it
}

func newProfile(server Server, v serverVariables, checked []string) *profile {
	// The nodes of a cluster all have its data, so they go by one name.
	name := serverName
	if v.galera() {
		name = "IF(@@wsrep_on, CONCAT('cluster ', HEX(@@wsrep_cluster_name)), " + name + ")"
	} else if v.groupReplication() {
		name = "CONCAT('group ', IFNULL(@@group_replication_group_name, ''))"
	}
	return &profile{
		server: server, checked: checked, greetingQuery: greetingQuery(name, checked),
		// Outside a transaction, a trigger's statement waits for the group again. By
		// then it has locked the row, which the write that it waits for may need.
		noAutocommit: v.groupReplication(),
	}
}

// commonSettings are understood by every server. The session's own SET comes
// after the DSN's, and so overrides it.
const commonSettings = "SET sql_mode = 'STRICT_ALL_TABLES', autocommit = 1, unique_checks = 1, sql_safe_updates = 0" +
	", completion_type = 0" + // CHAIN would leave a transaction open after COMMIT
	", sql_select_limit = 18446744073709551615, max_sort_length = 1024"

// abandonAfter is how long the server keeps the session, and so the locks, of a
// client that has gone silent.
const abandonAfter = 25 * time.Second

func silenceSetting(d time.Duration) string { return fmt.Sprintf("wait_timeout = %d", d/time.Second) }

const showVariables = `SHOW VARIABLES WHERE variable_name IN ('character_set_client', 'character_set_connection',
	'character_set_results', 'max_allowed_packet', 'wait_timeout', 'innodb_lock_wait_timeout', 'lock_wait_timeout',
	'version', 'log_bin', 'binlog_format', 'transaction_isolation', 'wsrep_on', 'group_replication_group_name')`

// serverVariables has the values of showVariables, by name.
type serverVariables map[string]string

// readVariables takes the columns by their places, since a caller's DSN can change their names.
func readVariables(ctx context.Context, db sqlx.QueryerContext) (serverVariables, error) {
	variables := serverVariables{}
	rows, err := db.QueryContext(ctx, showVariables)
	return variables, eachRow(rows, err, func(rows *sql.Rows) error {
		var name, value string
		err := rows.Scan(&name, &value)
		variables[name] = value
		return err
	})
}

func (v serverVariables) number(name string) int {
	n, _ := strconv.Atoi(v[name]) // we ask only for those that every server has
	return n
}

// isolationName is the server's name for the variable.
func (v serverVariables) isolationName() string {
	if v["transaction_isolation"] != "" {
		return "transaction_isolation"
	}
	return "tx_isolation"
}

func (v serverVariables) isolation() string { return v[v.isolationName()] }

// statementBinlog reports a server that cannot write at READ COMMITTED.
func (v serverVariables) statementBinlog() bool {
	return isOn(v["log_bin"]) && v["binlog_format"] == "STATEMENT"
}

func (v serverVariables) galera() bool { return v["wsrep_on"] == "ON" }

func (v serverVariables) groupReplication() bool { return v["group_replication_group_name"] != "" }

// IsCluster finds [Server.Cluster] for a pool that Dial did not make.
func IsCluster(ctx context.Context, db *sqlx.DB) (bool, error) {
	variables, err := readVariables(ctx, db)
	return variables.galera() || variables.groupReplication(), err
}

// probe calls ask with a connection, as the work of [lease.run].
func (p *Pool) probe(ctx context.Context, ask func(*lease) error) error {
	return p.NewClient().retry(ctx, func(l *lease) error {
		return l.run(ctx, l.deadline(), func() error {
			if err := l.connect(l.ctx); err != nil {
				return err
			}
			err := ask(l)
			if errors.Is(err, errOldPrimary) || errors.Is(err, errReplica) {
				l.disconnect(true)
			}
			return err
		})
	})
}

// selectProduct finds SKIP LOCKED through comments that only some releases run.
// The version text would not do: MariaDB can be started with any text.
const selectProduct = "SELECT VERSION(), @@version_comment, 0 /*M!100600 + 1 */ /*!80001 + 1 */, @@sql_select_limit LIMIT 1"

// imitations speak MySQL's protocol, but holds rest on locks that have not been
// shown to work on them. PlanetScale is Vitess.
var imitations = []string{"TiDB", "Vitess", "PlanetScale"}

// describe asks a session about its server. The product comes first, since an
// imitation may refuse the other statements, and give no useful reason.
func (l *lease) describe() (Server, serverVariables, error) {
	product, err := l.queryRow(l.ctx, selectProduct)
	if err != nil {
		return Server{}, nil, err
	}
	for _, name := range imitations {
		if strings.Contains(strings.ToLower(product[0]+product[1]), strings.ToLower(name)) {
			return Server{}, nil, fmt.Errorf("%w: the server is %s, where the locks that holds and transactions need "+
				"have not been shown to work; use MySQL or MariaDB", ErrUnsafe, name)
		}
	}
	// sql_select_limit also cuts what SHOW returns.
	if l.client.pool.borrowed() {
		err = checkSelectLimit(product[3])
	} else {
		_, err = l.conn.ExecContext(l.ctx, commonSettings)
	}
	if err != nil {
		return Server{}, nil, err
	}
	v, err := readVariables(l.ctx, l.conn)
	if err != nil {
		return Server{}, nil, err
	}
	charset, err := chooseCharset(v)
	return Server{
		Version: v["version"], Charset: charset, MaxPacket: v.number("max_allowed_packet"),
		Cluster: v.galera() || v.groupReplication(), ReadCommitted: !v.statementBinlog(), SkipLocked: isOn(product[2]),
	}, v, err
}

// configure asks the first session about the server, and decides how all
// later ones are set up.
func (p *Pool) configure(ctx context.Context, cfg *mysql.Config, allowSecondTry bool) (Server, error) {
	var server Server
	var variables serverVariables
	name := fmt.Sprintf("database %q at %s", cfg.DBName, cfg.Addr)
	err := p.probe(ctx, func(l *lease) (err error) {
		defer l.disconnect(true) // it lacks the settings that are decided below
		server, variables, err = l.describe()
		return err
	})
	if err != nil {
		return Server{Name: name}, err
	}
	server.Name = name
	if cfg.MaxAllowedPacket > 0 {
		server.MaxPacket = min(server.MaxPacket, cfg.MaxAllowedPacket)
	}
	pr := newProfile(server, variables, nil)

	settings := []string{commonSettings}
	set := func(name, value string) { settings = append(settings, name+" = "+value) }
	for _, name := range []string{"character_set_client", "character_set_connection", "character_set_results"} {
		set(name, "'"+server.Charset+"'")
	}

	waits := newLockWaits(p.timeout)
	for name, wait := range map[string]*time.Duration{"innodb_lock_wait_timeout": &waits.row, "lock_wait_timeout": &waits.table} {
		if _, chosen := cfg.Params[name]; chosen { // a DSN may only shorten it
			*wait = min(*wait, time.Duration(variables.number(name))*time.Second)
		}
	}
	if !allowSecondTry || !waits.hasSecondTry() {
		waits = waits.withoutSecondTry()
	}
	p.waits, settings = waits, append(settings, waits.firstSettings())

	pr.silence = abandonAfter
	if _, chosen := cfg.Params["wait_timeout"]; chosen {
		pr.silence = time.Duration(variables.number("wait_timeout")) * time.Second
	}
	settings = append(settings, silenceSetting(pr.silence))
	// We must drop an idle connection before the server does, and database/sql
	// may take twice this time to do so.
	p.db.SetConnMaxIdleTime(min(pr.silence, abandonAfter) * 12 / 25)

	// READ COMMITTED cannot write under a statement binlog. Each session looks
	// for itself, since it may reach another server.
	level := "'READ-COMMITTED'"
	if variables["binlog_format"] != "" {
		level = "IF(@@log_bin AND @@binlog_format = 'STATEMENT', 'REPEATABLE-READ', " + level + ")"
	}
	set(variables.isolationName(), level)

	// On a cluster, each statement first waits for what other nodes have committed.
	if variables.galera() {
		set("wsrep_sync_wait", "7")
		set("wsrep_dirty_reads", "0")
	} else if variables.groupReplication() {
		set("group_replication_consistency", "'BEFORE'")
	}
	pr.setup = strings.Join(settings, ", ")
	p.profile.Store(pr)
	// The first greeting finds the primary and sets the clock.
	return server, p.probe(ctx, func(*lease) error { return nil })
}

// multibyteCharsets cannot carry UTF-8 unchanged, and in some of them the
// driver's escaping goes wrong.
var multibyteCharsets = []string{"big5", "cp932", "eucjpms", "euckr", "gb18030", "gb2312", "gbk", "sjis", "ujis"}

func chooseCharset(variables serverVariables) (string, error) {
	charset := variables["character_set_client"]
	switch {
	case charset != variables["character_set_connection"] || charset != variables["character_set_results"]:
		return "", fmt.Errorf("%w: the connection sends %s, compares in %s and receives %s; give the DSN a charset, and no character_set options",
			ErrUnsafe, charset, variables["character_set_connection"], variables["character_set_results"])
	case slices.Contains(multibyteCharsets, charset):
		return "", fmt.Errorf("%w: the connection's character set, %s, would corrupt text; give the DSN charset=utf8mb4", ErrUnsafe, charset)
	case strings.HasPrefix(charset, "utf8"):
		return "utf8mb4", nil // utf8mb3 would read stored emoji as question marks
	}
	return charset, nil
}
