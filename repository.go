package databucket

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
)

// A repository is one store's way to the table. It knows no cache. This file
// has the statements behind Get, Set, Delete and Load; the repository_*.go
// files have the rest.
type repository struct {
	*pool
	queries, failures atomic.Uint64
}

const (
	scopeColumns = "account_id, character_id, npc_id, bot_id, zone_id, instance_id"
	inScope      = "account_id = ? AND character_id = ? AND npc_id = ? AND bot_id = ? AND zone_id = ? AND instance_id = ?"
	atRow        = "`key` = ? AND " + inScope

	// These take the last second that is over: now - 1. COALESCE also keeps
	// the optimiser off the expiry indexes, whose range locks deadlock.
	expiredSQL = "COALESCE(data_buckets.expires, 0) BETWEEN 1 AND ?"
	liveSQL    = "COALESCE(data_buckets.expires, 0) NOT BETWEEN 1 AND ?"

	selectRow = "SELECT value, expires FROM data_buckets WHERE " + atRow
	insertRow = "INSERT INTO data_buckets (`key`, " + scopeColumns + ", value, expires) VALUES " + rowValues
	rowValues = "(?, ?, ?, ?, ?, ?, ?, ?, ?)"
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

// stored receives a row's nullable columns. NULL is empty, and never.
type stored struct {
	value   sql.NullString
	expires sql.NullInt64
}

func (s *stored) row() row { return row{s.value.String, uint32(s.expires.Int64), present} }

// query runs a SELECT and calls scan on each row.
func (r *repository) query(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	l, err := r.lease(ctx)
	if err != nil {
		return r.failed(err)
	}
	defer l.end()
	return r.failed(r.scanAll(l.ctx, scan, query, args...))
}

// scanAll is query for a caller that has a lease.
func (r *repository) scanAll(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	r.queries.Add(1)
	rows, err := r.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// get reads one row: at once if a connection is free, or else together with
// the other reads that are waiting.
func (r *repository) get(ctx context.Context, k rowKey) (found row, err error) {
	l, free := r.tryLease(ctx)
	if !free && r.table.match.plain(k.key) {
		found, err = r.shared.read(ctx, r, k)
		return found, r.failed(err)
	}
	if !free {
		if l, err = r.lease(ctx); err != nil {
			return row{}, r.failed(err)
		}
	}
	defer l.end()
	var s stored
	switch err := r.selectOne(l.ctx, k, &s); {
	case errors.Is(err, sql.ErrNoRows):
		return row{state: absent}, nil
	case err != nil:
		return row{}, r.failed(err)
	}
	return s.row(), nil
}

// insert starts an upsert of writes, and returns how its assignments spell the
// incoming value and expiry. An upsert updates in place, because C++ zones hold
// on to a row's id.
func (r *repository) insert(writes []write) (query string, args []any, value, expires string) {
	args = make([]any, 0, 9*len(writes)+2)
	for _, w := range writes {
		args = append(w.appendArgs(args), w.value, int64(w.expires))
	}
	more := strings.Repeat(", "+rowValues, len(writes)-1)
	if r.table.rowAlias {
		return insertRow + more + " AS new ON DUPLICATE KEY UPDATE ", args, "new.value", "new.expires"
	}
	return insertRow + more + " ON DUPLICATE KEY UPDATE ", args, "VALUES(value)", "VALUES(expires)"
}

// upsert returns the statement that stores writes, which share their options.
func (r *repository) upsert(writes ...write) (string, []any) {
	query, args, value, expires := r.insert(writes)
	if w := writes[0]; w.keep {
		expires, args = "IF("+liveSQL+", data_buckets.expires, "+expires+")", append(args, w.now-1)
	}
	return query + "value = " + value + ", expires = " + expires, args
}

// set returns the row as it now is, which is unknown if it kept an old expiry.
func (r *repository) set(ctx context.Context, w write) (row, error) {
	query, args := r.upsert(w)
	o, err := r.exec(ctx, query, args...)
	if w.keep && o.affected != 1 {
		return row{}, err
	}
	return w.row(), err
}

// delete leaves an expired row to Purge, so that the count says what existed.
func (r *repository) delete(ctx context.Context, k rowKey, now int64) (existed bool, err error) {
	o, err := r.exec(ctx, "DELETE FROM data_buckets WHERE "+atRow+" AND "+liveSQL, k.args(now-1)...)
	return o.affected > 0, err
}

// load reads the live rows of any number of owners of one kind.
func (r *repository) load(ctx context.Context, scopes []Scope, now int64) (map[Scope][]keyedRow, error) {
	kind := scopes[0].kind
	// The other owners' columns are tested in one expression that no index can
	// serve, so the optimiser has only the owner's index to consider. Rows with
	// two owners or a NULL account fail it, as they fail atRow.
	owner, others := "character_id", "bot_id | zone_id | instance_id"
	if kind == KindBot {
		owner, others = "bot_id", "character_id | zone_id | instance_id"
	}
	ids := make([]string, len(scopes))
	for i, scope := range scopes {
		if ids[i] = strconv.FormatUint(scope.id, 10); kind == KindZone {
			ids[i] = "zone_id = " + ids[i] + " AND instance_id = " + strconv.Itoa(int(scope.instance))
		}
	}
	where := owner + " IN (" + strings.Join(ids, ", ") + ")"
	if kind == KindZone {
		owner, others, where = "zone_id << 16 | instance_id", "character_id | bot_id", "("+strings.Join(ids, " OR ")+")"
	}
	query := "SELECT " + owner + ", `key`, value, expires FROM data_buckets WHERE " + where +
		" AND (account_id | npc_id | " + others + ") = 0"

	found := make(map[Scope][]keyedRow, len(scopes))
	var (
		id   uint64
		key  sql.NullString
		s    stored
		dest = []any{&id, &key, &s.value, &s.expires}
	)
	err := r.query(ctx, func(rows *sql.Rows) error {
		if err := rows.Scan(dest...); err != nil || !key.Valid || !s.row().live(now) {
			return err
		}
		scope := Scope{kind: kind, id: id}
		if kind == KindZone {
			scope = Zone(uint16(id>>16), uint16(id))
		}
		owned := found[scope]
		if owned == nil {
			owned = make([]keyedRow, 0, 32)
		}
		found[scope] = append(owned, keyedRow{key.String, s.row()})
		return nil
	}, query)
	return found, err
}
