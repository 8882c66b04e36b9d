package sqlconn

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Examine describes the server of a pool from [Borrow]. It refuses with
// [ErrUnsafe] if a call could be wrong on the pool's sessions.
//
// Until it has succeeded, the pool sends only the statements that it is given, as
// a mock needs. From then on it checks each connection before its first use,
// follows a switchover, and runs transactions at READ COMMITTED where it can.
func (p *Pool) Examine(ctx context.Context) (Server, error) {
	var pr *profile
	err := p.probe(ctx, func(l *lease) error {
		server, variables, err := l.describe()
		if err != nil {
			return err
		}
		server.Name, server.Borrowed = "the pool given to New", true
		pr = newProfile(server, variables, checkedVariables(variables))
		return l.recognize(l.ctx, pr)
	})
	if err != nil {
		return Server{}, err
	}
	p.profile.CompareAndSwap(nil, pr)
	return pr.server, nil
}

// checkedVariables lists what each of a caller's sessions is asked for.
func checkedVariables(v serverVariables) []string {
	names := []string{
		"autocommit", "sql_mode", "unique_checks", "sql_select_limit", "max_sort_length", "wait_timeout", v.isolationName(),
		"character_set_client", "character_set_connection", "character_set_results", "log_bin",
	}
	if v["binlog_format"] != "" {
		names = append(names, "binlog_format")
	}
	if v.galera() {
		names = append(names, "wsrep_sync_wait", "wsrep_dirty_reads")
	} else if v.groupReplication() {
		names = append(names, "group_replication_consistency")
	}
	return names
}

// harmlessModes are the parts of sql_mode that change the meaning of none of our statements.
var harmlessModes = []string{
	"ALLOW_INVALID_DATES", "ANSI", "ANSI_QUOTES", "ERROR_FOR_DIVISION_BY_ZERO", "IGNORE_BAD_TABLE_OPTIONS", "IGNORE_SPACE",
	"NO_AUTO_CREATE_USER", "NO_AUTO_VALUE_ON_ZERO", "NO_BACKSLASH_ESCAPES", "NO_DIR_IN_CREATE", "NO_ENGINE_SUBSTITUTION",
	"NO_ZERO_DATE", "NO_ZERO_IN_DATE", "ONLY_FULL_GROUP_BY", "PIPES_AS_CONCAT", "REAL_AS_FLOAT", "STRICT_ALL_TABLES",
	"STRICT_TRANS_TABLES", "TIME_ROUND_FRACTIONAL", "TIME_TRUNCATE_FRACTIONAL", "TRADITIONAL",
}

// unsafeSession says what is wrong with a caller's session, and which DSN option mends it.
func unsafeSession(problem, option string) error {
	return fmt.Errorf("%w: %s; add %s to the pool's DSN, or use Open", ErrUnsafe, problem, option)
}

func checkSelectLimit(limit string) error {
	if all := strconv.FormatUint(math.MaxUint64, 10); limit != all {
		return unsafeSession("sql_select_limit would hide rows", "sql_select_limit="+all)
	}
	return nil
}

// checkSession reports everything that could make a call wrong on a session.
func checkSession(v serverVariables, server Server) error {
	problems := []error{checkSelectLimit(v["sql_select_limit"])}
	need := func(ok bool, problem, option string) {
		if !ok {
			problems = append(problems, unsafeSession(problem, option))
		}
	}
	need(isOn(v["autocommit"]), "without autocommit, writes would be lost", "autocommit=1")
	need(isOn(v["unique_checks"]), "without unique_checks, a key could be stored twice", "unique_checks=1")
	need(v.number("max_sort_length") >= 1024, "max_sort_length would put keys in the wrong order", "max_sort_length=1024")
	need(v.isolation() != "READ-UNCOMMITTED", "READ UNCOMMITTED would show writes that are then rolled back",
		v.isolationName()+"='READ-COMMITTED'")

	const strict = "sql_mode='STRICT_ALL_TABLES'"
	need(strings.Contains(v["sql_mode"], "STRICT_"), "sql_mode is not strict, so values would be cut short", strict)
	modes := strings.FieldsFunc(v["sql_mode"], func(r rune) bool { return r == ',' })
	modes = slices.DeleteFunc(modes, func(mode string) bool { return slices.Contains(harmlessModes, mode) })
	need(len(modes) == 0, "sql_mode has "+strings.Join(modes, ",")+", which can change what statements mean", strict)

	if _, err := chooseCharset(v); err != nil {
		problems = append(problems, err)
	} else {
		charset := v["character_set_client"]
		need(charset == server.Charset, "the connection's character set, "+charset+", would corrupt text", "charset="+server.Charset)
	}

	const stale = "a node of the cluster could answer with old data"
	if _, galera := v["wsrep_sync_wait"]; galera {
		need(v.number("wsrep_sync_wait")&7 == 7, stale, "wsrep_sync_wait=7")
		need(!isOn(v["wsrep_dirty_reads"]), stale, "wsrep_dirty_reads=0")
	}
	if consistency, grouped := v["group_replication_consistency"]; grouped {
		need(consistency == "BEFORE" || consistency == "BEFORE_AND_AFTER", stale, "group_replication_consistency='BEFORE'")
	}
	return errors.Join(problems...)
}

// A guest is what we know of one connection of a borrowed pool.
type guest struct {
	membership
	asked    time.Time
	readOnly bool
	// needsLevel says that a transaction must ask for READ COMMITTED, and may.
	needsLevel bool
	silence    time.Duration // its wait_timeout
}

// A guestBook has the connections of a borrowed pool that have greeted us, by
// the driver's own value for each.
type guestBook struct {
	mu     sync.Mutex
	guests map[any]*guest
}

func (b *guestBook) find(conn any) *guest {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.guests[conn]
}

// add forgets all others when most of them must have been closed, since nobody
// tells us of that. Those that are still open then greet us again.
func (b *guestBook) add(conn any, g *guest, open int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.guests == nil || len(b.guests) > 4*open+16 {
		b.guests = map[any]*guest{}
	}
	b.guests[conn] = g
}

// recognize sets l.guest, and asks the connection for its greeting if it is new
// to us, or was last asked a lifetime ago.
func (l *lease) recognize(ctx context.Context, pr *profile) error {
	pool := l.client.pool
	var key any // stays nil if the driver's value cannot be a key, and then each lease asks
	if err := l.conn.Raw(func(conn any) error {
		if value := reflect.ValueOf(conn); value.Kind() == reflect.Pointer || value.Comparable() {
			key = conn
		}
		return nil
	}); err != nil {
		return err
	}
	known := pool.guests.find(key)
	switch {
	case known == nil:
	case pool.primary.hasRetired(known.membership):
		return errOldPrimary
	case time.Since(known.asked) < lifetime:
		l.guest = known
		return nil
	}
	met := &guest{asked: time.Now()}
	var err error
	met.membership, err = pool.greet(pr, func(query string) ([]string, error) { return l.queryRow(ctx, query) }, func(g greeting) error {
		if known != nil && g.readOnly {
			// The caller's pool may never renew it, and the address may have moved on.
			return errOldPrimary
		}
		met.readOnly, met.silence = g.readOnly, time.Duration(g.settings.number("wait_timeout"))*time.Second
		met.needsLevel = !g.settings.statementBinlog() && g.settings.isolation() != "READ-COMMITTED"
		return checkSession(g.settings, pr.server)
	})
	if err != nil {
		return err
	}
	if l.guest = met; key != nil {
		pool.guests.add(key, met, pool.db.Stats().OpenConnections)
	}
	return nil
}
