package databucket

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A database is what a store's repository shares with those of its forks.
type database struct {
	pool     *sqlconn.Pool
	table    *table
	prepared *sqlconn.Prepared // nil without WithPreparedReads
	reads    sqlconn.Gatherer[rowKey, row]
	crowded  crowdedKeys
}

func newDatabase(pool *sqlconn.Pool, table *table, set *settings) *database {
	db := &database{pool: pool, table: table}
	db.reads.One, db.reads.Many = db.selectOne, db.selectRows
	if set.preparedReads {
		db.prepared = pool.Prepare(selectRow, set.clock, set.log)
	}
	return db
}

// A repository is one store's way to the table. It does not know of the cache.
// This file has the reads by key. The other repository files have loads, scans,
// writes, transactions and holds.
type repository struct {
	db     *database
	client *sqlconn.Client

	failures, unknownOutcomes atomic.Uint64
}

const (
	scopeColumns = layout.ScopeColumns
	inScope      = "account_id = ? AND character_id = ? AND npc_id = ? AND bot_id = ? AND zone_id = ? AND instance_id = ?"
	atRow        = "`key` = ? AND " + inScope
	byKey        = "data_buckets FORCE INDEX (`keys`)"
	// byID names its index because the server may choose to scan a small table,
	// and that locks every row.
	byID = "data_buckets FORCE INDEX (PRIMARY)"

	// Their argument is the last second that is over: now - 1. COALESCE also stops
	// the server from using the expiry indexes, whose range locks cause deadlocks.
	expiredSQL = "COALESCE(data_buckets.expires, 0) BETWEEN 1 AND ?"
	liveSQL    = "COALESCE(data_buckets.expires, 0) NOT BETWEEN 1 AND ?"
	// wasExpired is like expiredSQL, but can use an index and is quicker to parse.
	// It is NULL where expires is NULL.
	wasExpired = "expires BETWEEN 1 AND ?"

	selectRow = "SELECT value, expires FROM data_buckets WHERE " + atRow
)

// scopeColumnKinds has the kind that each of scopeColumns names, except for the instance.
var scopeColumnKinds = [...]Kind{KindAccount, KindClient, KindNPC, KindBot, KindZone}

func (s Scope) appendArgs(args []any) []any {
	for _, kind := range scopeColumnKinds {
		if kind == s.kind {
			args = append(args, s.id)
		} else {
			args = append(args, uint64(0))
		}
	}
	return append(args, uint64(s.instance))
}

// appendArgs adds the arguments of atRow.
func (k rowKey) appendArgs(args []any) []any { return k.scope.appendArgs(append(args, k.key)) }

// args returns the arguments of atRow, and then more.
func (k rowKey) args(more ...any) []any {
	return append(k.appendArgs(make([]any, 0, 7+len(more))), more...)
}

// ownerNumber is different for each scope of one kind.
func (s Scope) ownerNumber() uint64 {
	if s.kind == KindZone {
		return s.id<<16 | uint64(s.instance)
	}
	return s.id
}

// A stored receives a row's nullable columns. A NULL value is empty, and a NULL
// expiry is never.
type stored struct {
	Value   sql.NullString
	Expires sql.NullInt64
}

func (s *stored) row() row { return row{s.Value.String, uint32(s.Expires.Int64), present} }

// get reads one row. A key that the table's character set cannot hold fails its
// whole query. So only ASCII keys may share a query with other callers' reads.
func (r *repository) get(ctx context.Context, k rowKey) (found row, err error) {
	if r.db.table.match.isASCII(k.key) {
		found, err = r.db.reads.Get(ctx, r.client, k)
	} else {
		found, err = sqlconn.Read(ctx, r.client, func(q sqlconn.Reader) (row, error) { return r.db.selectOne(q, k) })
	}
	return found, r.failed(err)
}

func (db *database) selectOne(q sqlconn.Reader, k rowKey) (found row, err error) {
	found.state = absent
	scan := func(rows *sql.Rows) error {
		var s stored
		err := rows.Scan(&s.Value, &s.Expires)
		found = s.row()
		return err
	}
	if db.prepared != nil {
		err = db.prepared.Each(q, scan, k.args()...)
	} else {
		err = q.Each(scan, selectRow, k.args()...)
	}
	return found, err
}

// getMany returns a row for each key.
func (r *repository) getMany(ctx context.Context, keys []rowKey) ([]row, error) {
	rows := make([]row, 0, len(keys))
	for part := range r.db.keysThatFit(keys) {
		found, err := sqlconn.Read(ctx, r.client, func(q sqlconn.Reader) ([]row, error) { return r.db.selectRows(q, part) })
		if err != nil {
			return nil, r.failed(err)
		}
		rows = append(rows, found...)
	}
	return rows, nil
}

func (db *database) selectRows(q sqlconn.Reader, keys []rowKey) ([]row, error) {
	var s stored
	return selectByKey(db, q, keys, "value, expires", "", []any{&s.Value, &s.Expires}, row{state: absent}, s.row)
}

// maxKeysPerSelect is a limit because the time of FIELD grows with the square of its keys.
const maxKeysPerSelect = 200

// selectByKey reads columns of rows of any scopes in one query, into dest. It
// returns for each key what result makes of its row, or else missing.
//
// SQL says which request each row answers, since asking for e can return a
// stored é. Distinct ASCII keys are never equal, so those of one scope share a
// SELECT, where FIELD tells them apart. Any other key has a SELECT to itself.
func selectByKey[T any](db *database, q sqlconn.Reader, keys []rowKey, columns, lock string, dest []any, missing T, result func() T) ([]T, error) {
	type group struct {
		scope Scope
		keys  []any
	}
	// Each distinct key gets a number, from its group and its place in that group.
	// The query returns that number with each row.
	var groups []group
	openGroup, numberOf, numbers := map[Scope]int{}, make(map[rowKey]int, len(keys)), make([]int, len(keys))
	for i, k := range keys {
		k = db.table.match.canonical(k)
		if _, seen := numberOf[k]; !seen {
			ascii := db.table.match.isASCII(k.key)
			g, ok := openGroup[k.scope]
			if !ok || !ascii || len(groups[g].keys) == maxKeysPerSelect {
				g, groups = len(groups), append(groups, group{scope: k.scope})
			}
			if ascii {
				openGroup[k.scope] = g
			}
			numberOf[k] = g*maxKeysPerSelect + len(groups[g].keys)
			groups[g].keys = append(groups[g].keys, k.key)
		}
		numbers[i] = numberOf[k]
	}

	selects := make([]string, len(groups))
	var args []any
	for i, g := range groups {
		number, list := strconv.Itoa(i*maxKeysPerSelect), placeholders("?", len(g.keys))
		if len(g.keys) > 1 {
			number, args = number+" + FIELD(`key`, "+list+") - 1", append(args, g.keys...)
		}
		selects[i] = "SELECT " + number + " AS n, " + columns + " FROM " + byKey + " WHERE `key` IN (" + list + ") AND " + inScope + lock
		if lock != "" && len(groups) > 1 {
			selects[i] = "(" + selects[i] + ")"
		}
		args = g.scope.appendArgs(append(args, g.keys...))
	}
	var number int
	dest = append([]any{&number}, dest...)
	found := make(map[int]T, len(keys))
	err := q.Each(func(rows *sql.Rows) error {
		err := rows.Scan(dest...)
		found[number] = result()
		return err
	}, strings.Join(selects, " UNION ALL "), args...)

	results := make([]T, len(keys))
	for i, number := range numbers {
		var ok bool
		if results[i], ok = found[number]; !ok {
			results[i] = missing
		}
	}
	return results, err
}

func placeholders(one string, n int) string { return one + strings.Repeat(", "+one, n-1) }
