package databucket

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

const (
	pageSize = 500
	// sweepStep is the most rows that one statement of a sweep locks.
	sweepStep = 100
	// sweepPage is the most ids that a sweep holds in memory.
	sweepPage = 20000

	hasPrefix   = "`key`" + sqlconn.HasPrefix
	selectWhole = "SELECT id, `key`, " + scopeColumns + ", value, expires FROM "
)

func prefixArgs(scope Scope, prefix string) []any {
	return scope.appendArgs([]any{sqlconn.Prefix(prefix)})
}

// A wholeRow receives the columns of selectWhole.
type wholeRow struct {
	stored
	layout.ScopeRow
	ID  uint64
	Key sql.NullString
}

// bucket fails for a row that has no valid scope or key.
func (w *wholeRow) bucket() (Bucket, error) {
	scope, err := w.scope()
	if err == nil && w.Key.String == "" {
		err = fmt.Errorf("%w: it is empty or NULL", ErrInvalidKey)
	}
	if err != nil {
		err = fmt.Errorf("row %d, key %s: %w", w.ID, quote(w.Key.String), err)
	}
	r := w.row()
	return Bucket{Scope: scope, Key: w.Key.String, Value: r.value, Expires: expiryTime(r.expires)}, err
}

// scope is the inverse of Scope.appendArgs.
func (w *wholeRow) scope() (Scope, error) {
	owner, err := w.Owner()
	if err != nil {
		return Scope{}, fmt.Errorf("%w: %w", ErrInvalidScope, err)
	}
	return Scope{kind: Kind(owner.Kind), id: owner.ID, instance: owner.Instance}, nil
}

// buckets runs selectWhole with the rest of a query.
func (r *repository) buckets(ctx context.Context, from sqlconn.Source, rest string, args ...any) ([]Bucket, error) {
	rows, err := sqlconn.Select[wholeRow](ctx, from, selectWhole+rest, args...)
	if err != nil {
		return nil, r.failed(err)
	}
	buckets := make([]Bucket, len(rows))
	for i := range rows {
		if buckets[i], err = rows[i].bucket(); err != nil && !errors.Is(err, ErrInvalidKey) {
			return nil, err
		}
	}
	return buckets, nil
}

// listPage reads a scope's next live rows with a prefix, after a bucket unless that is nil.
func (r *repository) listPage(ctx context.Context, scope Scope, prefix string, after *Bucket, now int64) ([]Bucket, error) {
	where, args := hasPrefix+" AND "+inScope+" AND "+liveSQL, append(prefixArgs(scope, prefix), now-1)
	if after != nil {
		where, args = where+" AND `key` > ?", append(args, after.Key)
	}
	from := "data_buckets"
	if scope.kind == KindGlobal || scope.kind == KindNPC {
		from = byKey // the other indexes would read and sort most of the table for each page
	}
	page, err := r.buckets(ctx, r.client, from+" WHERE "+where+" ORDER BY `key` LIMIT "+strconv.Itoa(pageSize), args...)
	if after != nil && len(page) == pageSize && page[pageSize-1].Key == after.Key {
		return nil, errors.New("the connection's character set cannot spell a stored key")
	}
	return page, err
}

// ownerColumns has the column that names each kind's owner.
var ownerColumns = map[Kind]string{KindAccount: "account_id", KindClient: "character_id", KindNPC: "npc_id", KindBot: "bot_id", KindZone: "zone_id"}

// holdersOf returns the FROM and WHERE for the live rows with one key among a
// kind's owners, and their order in the index.
func holdersOf(kind Kind, key string, now int64) (query string, args []any, order string) {
	query = byKey + " WHERE `key` = ? AND " + liveSQL
	for _, other := range scopeColumnKinds {
		if other == kind {
			query += " AND " + ownerColumns[other] + " > 0"
		} else {
			query += " AND " + ownerColumns[other] + " = 0"
		}
	}
	if kind == KindZone {
		return query, []any{key, now - 1}, "zone_id, instance_id"
	}
	return query + " AND instance_id = 0", []any{key, now - 1}, cmp.Or(ownerColumns[kind], "id")
}

// holdersPage reads the next holders of a key, after a bucket unless that is nil.
func (r *repository) holdersPage(ctx context.Context, kind Kind, key string, after *Bucket, now int64) ([]Bucket, error) {
	query, args, order := holdersOf(kind, key, now)
	if after != nil {
		column, last := ownerColumns[kind], after.Scope
		query += " AND " + column + " >= ? AND (" + column + " > ? OR instance_id > ?)"
		args = append(args, last.id, last.id, uint64(last.instance))
	}
	return r.buckets(ctx, r.client, query+" ORDER BY "+order+" LIMIT "+strconv.Itoa(pageSize), args...)
}

const (
	// isInteger is true of the values that Incr can add to: an optional sign and
	// ASCII digits, within 64 bits. The patterns use only what MySQL 5.7, later
	// MySQL and MariaDB all read alike. In particular they do not use $, which on
	// some servers also matches before a final newline. MySQL 5.7 stops reading
	// at a NUL, so that has a test of its own.
	isInteger = "value REGEXP '^[-+]?[0-9]' AND SUBSTRING(value, 2) NOT REGEXP '[^0-9]' AND " +
		"LOCATE(x'00', CAST(CONVERT(value USING utf8mb4) AS BINARY)) = 0 AND " +
		integerValue + " BETWEEN -9223372036854775808 AND 9223372036854775807"
	// integerValue is the number in a row that meets isInteger.
	integerValue = "CAST(value AS DECIMAL(65))"
)

// top ranks the values that are integers.
func (r *repository) top(ctx context.Context, from sqlconn.Source, kind Kind, key string, n int, now int64) ([]Bucket, error) {
	query, args, order := holdersOf(kind, key, now)
	return r.buckets(ctx, from, query+" AND "+isInteger+" ORDER BY "+integerValue+" DESC, "+order+" LIMIT "+strconv.Itoa(n), args...)
}

// all streams every live row until visit returns false. One statement is one snapshot.
func (r *repository) all(ctx context.Context, now int64, visit func(Bucket, error) bool) error {
	var w wholeRow
	dest := []any{&w.ID, &w.Key, &w.Account, &w.Character, &w.NPC, &w.Bot, &w.Zone, &w.Instance, &w.Value, &w.Expires}
	return r.failed(r.client.Stream(ctx, func(rows *sql.Rows) (bool, error) {
		if err := rows.Scan(dest...); err != nil {
			return false, err
		}
		return visit(w.bucket()), nil
	}, selectWhole+"data_buckets WHERE "+liveSQL+" ORDER BY id", now-1))
}

func (r *repository) deletePrefix(ctx context.Context, holds []*hold, scope Scope, prefix string, now int64) (int64, error) {
	return r.sweepCountingLive(ctx, holds, hasPrefix+" AND "+inScope, prefixArgs(scope, prefix), now)
}

func (r *repository) deleteInstance(ctx context.Context, holds []*hold, instanceID uint16, now int64) (int64, error) {
	return r.sweepCountingLive(ctx, holds, "instance_id = ?", []any{int64(instanceID)}, now)
}

// sweepCountingLive deletes expired rows too, but does not count them, since to
// the caller they were absent already.
func (r *repository) sweepCountingLive(ctx context.Context, holds []*hold, where string, args []any, now int64) (int64, error) {
	if err := r.checkHolds(ctx, holds); err != nil {
		return 0, err // even if there is nothing to delete
	}
	args = append(args, now-1)
	if _, err := r.sweep(ctx, holds, where+" AND "+expiredSQL, args...); err != nil {
		return 0, err
	}
	return r.sweep(ctx, holds, where+" AND "+liveSQL, args...)
}

// purge goes by the earlier of the two clocks, so that a store whose clock is
// ahead cannot delete rows that others still read.
func (r *repository) purge(ctx context.Context, now int64) (int64, error) {
	serverNow, err := sqlconn.Select[int64](ctx, r.client, "SELECT UNIX_TIMESTAMP()")
	if err != nil {
		return 0, r.failed(err)
	}
	return r.sweep(ctx, nil, wasExpired, slices.Min(append(serverNow, now))-1)
}

// sweep deletes the rows that match.
//
// A DELETE over a range would lock a secondary index first, and then the rows. A
// C++ zone's UPDATE by id locks them in the other order. The two would deadlock,
// and the C++ zone does not retry. So the ids are read without locks, and then
// deleted by primary key if they still match.
func (r *repository) sweep(ctx context.Context, holds []*hold, where string, args ...any) (deleted int64, err error) {
	for {
		ids, err := sqlconn.Select[uint64](ctx, r.client, "SELECT id FROM data_buckets WHERE "+where+" LIMIT "+strconv.Itoa(sweepPage), args...)
		if err != nil {
			return deleted, r.failed(err)
		}
		slices.Sort(ids)
		for step := range slices.Chunk(ids, sweepStep) {
			n, err := r.deleteIDs(ctx, holds, step, where, args)
			deleted += n
			if err != nil {
				return deleted, err
			}
		}
		if len(ids) < sweepPage {
			return deleted, nil
		}
	}
}

// deleteIDs is one step of a sweep.
func (r *repository) deleteIDs(ctx context.Context, holds []*hold, ids []uint64, where string, args []any) (int64, error) {
	return r.change(ctx, holds, sqlconn.Statement{
		Query: layout.DeleteByID("data_buckets", ids) + " AND " + where,
		Args:  args, ManyRows: len(ids) > 1,
	})
}
