package databucket

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A database is what a store's repository shares with those of its forks.
type database struct {
	pool     *sqlconn.Pool
	table    *table
	prepared *sqlconn.Prepared // nil without WithPreparedReads
	reads    sqlconn.Gatherer[rowKey, row]
}

func newDatabase(pool *sqlconn.Pool, table *table, set *settings) *database {
	db := &database{pool: pool, table: table}
	db.reads.One, db.reads.Many = db.selectOne, db.selectRows
	if set.preparedReads {
		db.prepared = pool.Prepare(selectRow, set.clock, set.log)
	}
	return db
}

// A repository is one store's way to the table. It knows no cache. This file
// has the reads; its siblings have writes, transactions and scans.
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
	// byID names its index because a scan, which suits a small table, locks every row.
	byID = "data_buckets FORCE INDEX (PRIMARY)"

	// These take the last second that is over: now - 1. COALESCE also keeps
	// the optimiser off the expiry indexes, whose range locks deadlock.
	expiredSQL = "COALESCE(data_buckets.expires, 0) BETWEEN 1 AND ?"
	liveSQL    = "COALESCE(data_buckets.expires, 0) NOT BETWEEN 1 AND ?"
	// wasExpired is expiredSQL that an index can serve, and is quicker to parse.
	// Where expires is NULL, so is it.
	wasExpired = "expires BETWEEN 1 AND ?"

	selectRow = "SELECT value, expires FROM data_buckets WHERE " + atRow
)

// scopeColumnKinds has the kind that each of scopeColumns names, but for the last.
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

// ownerNumber tells a scope from the others of its kind.
func (s Scope) ownerNumber() uint64 {
	if s.kind == KindZone {
		return s.id<<16 | uint64(s.instance)
	}
	return s.id
}

// A stored receives a row's nullable columns. NULL is empty, and never.
type stored struct {
	Value   sql.NullString
	Expires sql.NullInt64
}

func (s *stored) row() row { return row{s.Value.String, uint32(s.Expires.Int64), present} }

// The numbers of the servers' errors that have a meaning here.
const (
	errNoColumn             = 1054
	errNoIndex              = 1176
	errCollations2          = 1267
	errCollations3          = 1270
	errCollationsN          = 1271
	errTruncatedNumber      = 1292
	errBadString            = 1366
	errTooLong              = 1406
	errOutOfRange           = 1690
	errCannotConvert        = 3854
	errImpossibleConversion = 3988
)

// failed counts a failure, and gives the server's errors our names.
func (r *repository) failed(err error) error {
	switch {
	case err == nil || errors.Is(err, ErrNotOwner):
		return err
	case errors.Is(err, ErrUnknownOutcome):
		r.unknownOutcomes.Add(1)
	}
	r.failures.Add(1)
	if r.db.pool.Closed() {
		return fmt.Errorf("%w: %w", errStoreClosed, err)
	}
	return named(err)
}

func named(err error) error {
	switch {
	case sqlconn.ServerError(err, sqlconn.NoTable, errNoColumn, errNoIndex):
		return fmt.Errorf("%w: %w; %s", ErrSchema, err, runMigrate)
	case sqlconn.ServerError(err, errCollations2, errCollations3, errCollationsN, errCannotConvert, errImpossibleConversion):
		return fmt.Errorf("%w: the table's character set cannot hold it: %w", ErrInvalidKey, err)
	case sqlconn.ServerError(err, errBadString, errTooLong):
		return fmt.Errorf("%w: %w", ErrInvalidValue, err)
	}
	return err
}

// reachable tells whether a query failed with cause for reasons of its own, and
// not because the whole table is out of reach.
func (r *repository) reachable(ctx context.Context, cause error, patience time.Duration) bool {
	if sqlconn.NeverConnected(cause) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := sqlconn.Select[uint64](ctx, r.client, "SELECT id FROM data_buckets LIMIT 1")
	return ctx.Err() == nil && !sqlconn.Unavailable(err)
}

// get reads one row. No table rejects an ASCII key, so only those may share a
// query: one caller's key cannot fail another's read.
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

// maxKeysPerSelect bounds FIELD, whose work is the square of its keys.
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
	var groups []group
	open, numberOf, numbers := map[Scope]int{}, make(map[rowKey]int, len(keys)), make([]int, len(keys))
	for i, k := range keys {
		k = db.table.match.canonical(k)
		if _, seen := numberOf[k]; !seen {
			ascii := db.table.match.isASCII(k.key)
			g, ok := open[k.scope]
			if !ok || !ascii || len(groups[g].keys) == maxKeysPerSelect {
				g, groups = len(groups), append(groups, group{scope: k.scope})
			}
			if ascii {
				open[k.scope] = g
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

// maxRowsPerStatement keeps a statement within the 65,535 placeholders of a
// pool that does not interpolate.
const maxRowsPerStatement = 7000

// thatFit cuts items into runs that each fit one statement.
func thatFit[T any](items []T, most, packet int, size func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(items) > 0 {
			n, room := 1, packet-1024-size(items[0])
			for n < min(len(items), most) && room >= size(items[n]) {
				room -= size(items[n])
				n++
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}

func (db *database) keysThatFit(keys []rowKey) iter.Seq[[]rowKey] {
	oneScope := !slices.ContainsFunc(keys, func(k rowKey) bool { return k.scope != keys[0].scope })
	return thatFit(keys, maxRowsPerStatement, db.table.server.MaxPacket, func(k rowKey) int {
		if oneScope && db.table.match.isASCII(k.key) {
			return 12 + 2*escapedSize(k.key) // its share of a SELECT, and the key twice
		}
		return 500 + 2*escapedSize(k.key)
	})
}

// escapedSize is the bytes that text takes between quotes.
func escapedSize(text string) int {
	size := len(text)
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '\'' || c == '"' || c == '\\' {
			size++
		}
	}
	return size
}

// maxOwnersPerSelect stays under the 200 values from which the servers stop
// looking at the index, guess from its statistics, and may scan the table.
const maxOwnersPerSelect = 199

// load reads the rows of any number of owners of one kind. It keeps those that
// have expired, since a write must know whether to update or to insert.
func (r *repository) load(ctx context.Context, scopes []Scope) (map[Scope][]keyedRow, error) {
	byNumber := make(map[uint64][]keyedRow, len(scopes))
	for part := range thatFit(scopes, len(scopes), r.db.table.server.MaxPacket, func(Scope) int { return 48 }) {
		var selects []string
		for owners := range slices.Chunk(part, maxOwnersPerSelect) {
			selects = append(selects, selectOwners(owners))
		}
		_, err := sqlconn.Read(ctx, r.client, func(q sqlconn.Reader) (struct{}, error) {
			var ownerNumber uint64
			var key sql.NullString
			var s stored
			dest := []any{&ownerNumber, &key, &s.Value, &s.Expires}
			return struct{}{}, q.Each(func(rows *sql.Rows) error {
				if err := rows.Scan(dest...); err != nil || key.String == "" {
					return err
				}
				owned := byNumber[ownerNumber]
				if owned == nil {
					owned = make([]keyedRow, 0, 32)
				}
				byNumber[ownerNumber] = append(owned, keyedRow{key.String, s.row()})
				return nil
			}, strings.Join(selects, " UNION ALL "))
		})
		if err != nil {
			return nil, r.failed(err)
		}
	}
	found := make(map[Scope][]keyedRow, len(byNumber))
	for _, scope := range scopes {
		if owned := byNumber[scope.ownerNumber()]; owned != nil {
			found[scope] = owned
		}
	}
	return found, nil
}

// selectOwners tests the other owners' columns in one expression that no index
// can serve, so the optimiser has only the owner's index to consider. Rows with
// two owners or a NULL account fail it, as they fail atRow.
func selectOwners(scopes []Scope) string {
	ids := make([]string, len(scopes))
	for i, scope := range scopes {
		ids[i] = strconv.FormatUint(scope.id, 10)
		if scope.kind == KindZone {
			ids[i] = "zone_id = " + ids[i] + " AND instance_id = " + strconv.Itoa(int(scope.instance))
		}
	}
	var owner, where, others string
	switch scopes[0].kind {
	case KindClient:
		owner, where, others = "character_id", "character_id IN ("+strings.Join(ids, ", ")+")", "bot_id | zone_id | instance_id"
	case KindBot:
		owner, where, others = "bot_id", "bot_id IN ("+strings.Join(ids, ", ")+")", "character_id | zone_id | instance_id"
	default:
		owner, where, others = "zone_id << 16 | instance_id", "("+strings.Join(ids, " OR ")+")", "character_id | bot_id"
	}
	return "SELECT " + owner + ", `key`, value, expires FROM data_buckets WHERE " + where + " AND (account_id | npc_id | " + others + ") = 0"
}
