package databucket

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	pageSize = 500
	// sweepStep is the most rows that one statement of a sweep locks.
	sweepStep = 100
	// sweepPage is the most ids that a sweep holds in memory.
	sweepPage = 20000

	// The escape is not a backslash, whose meaning depends on sql_mode.
	hasPrefix = "`key` LIKE ? ESCAPE '!'"
)

var likeEscaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")

func prefixArgs(scope Scope, prefix string) []any {
	return scope.appendArgs([]any{likeEscaper.Replace(prefix) + "%"})
}

// page reads the next live rows with a prefix, after a key unless that is nil.
func (r *repository) page(ctx context.Context, scope Scope, prefix string, after *string, now int64) (page []keyedRow, err error) {
	where, args := hasPrefix+" AND "+inScope+" AND "+liveSQL, append(prefixArgs(scope, prefix), now-1)
	if after != nil {
		where, args = where+" AND `key` > ?", append(args, *after)
	}
	index := ""
	if scope.kind == KindGlobal || scope.kind == KindNPC {
		index = "FORCE INDEX (`keys`) " // the others would read and sort most of the table for each page
	}
	err = r.query(ctx, func(rows *sql.Rows) error {
		var key string
		var s stored
		err := rows.Scan(&key, &s.value, &s.expires)
		page = append(page, keyedRow{key, s.row()})
		return err
	}, "SELECT `key`, value, expires FROM data_buckets "+index+"WHERE "+where+" ORDER BY `key` LIMIT "+strconv.Itoa(pageSize), args...)
	return page, err
}

var errStopped = errors.New("the loop has ended")

// all streams every live row until visit returns false. One statement is one snapshot.
func (r *repository) all(ctx context.Context, now int64, visit func(scope Scope, r keyedRow, odd error) bool) error {
	// The timeout is for the first row, not for the caller's loop. Cancelling
	// also spares a loop that ends early from draining the rest.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	firstRow := time.AfterFunc(r.timeout, func() { cancel(context.DeadlineExceeded) })
	defer firstRow.Stop()
	l, err := r.lease(ctx)
	if err != nil {
		return r.failed(cmp.Or(context.Cause(ctx), err))
	}
	defer l.end()
	var (
		id      uint64
		key     sql.NullString
		account sql.Null[uint64]
		owners  [6]uint64
		s       stored
		dest    = []any{&id, &key, &account, &owners[1], &owners[2], &owners[3], &owners[4], &owners[5], &s.value, &s.expires}
	)
	err = r.scanAll(ctx, func(rows *sql.Rows) error {
		firstRow.Stop()
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		owners[0] = account.V
		scope, odd := scopeOf(owners)
		switch {
		case !account.Valid:
			scope, odd = Scope{}, fmt.Errorf("%w: its account_id is NULL", ErrInvalidScope)
		case key.String == "":
			odd = fmt.Errorf("%w: it is empty or NULL", ErrInvalidKey)
		}
		if odd != nil {
			odd = fmt.Errorf("row %d, key %s: %w", id, quote(key.String), odd)
		}
		if !visit(scope, keyedRow{key.String, s.row()}, odd) {
			cancel(nil)
			return errStopped
		}
		return nil
	}, "SELECT id, `key`, "+scopeColumns+", value, expires FROM data_buckets WHERE "+liveSQL+" ORDER BY id", now-1)
	if err == nil || errors.Is(err, errStopped) {
		return nil
	}
	return r.failed(cmp.Or(context.Cause(ctx), err))
}

// scopeOf is the inverse of Scope.appendArgs.
func scopeOf(owners [6]uint64) (Scope, error) {
	scope := Global()
	for i, kind := range scopeColumnKinds {
		if owners[i] != 0 && scope.kind != KindGlobal {
			return Scope{}, fmt.Errorf("%w: it belongs to both %s and %s:%d", ErrInvalidScope, scope, kind, owners[i])
		}
		if owners[i] != 0 {
			scope = Scope{kind: kind, id: owners[i]}
		}
	}
	instance := owners[5]
	if instance != 0 && scope.kind != KindZone || instance > math.MaxUint16 {
		return Scope{}, fmt.Errorf("%w: it has instance %d and no zone", ErrInvalidScope, instance)
	}
	scope.instance = uint16(instance)
	return scope, nil
}

func (r *repository) deletePrefix(ctx context.Context, scope Scope, prefix string, now int64) (int64, error) {
	return r.sweepCountingLive(ctx, hasPrefix+" AND "+inScope, prefixArgs(scope, prefix), now)
}

func (r *repository) deleteInstance(ctx context.Context, instanceID uint16, now int64) (int64, error) {
	return r.sweepCountingLive(ctx, "instance_id = ?", []any{int64(instanceID)}, now)
}

func (r *repository) sweepCountingLive(ctx context.Context, where string, args []any, now int64) (int64, error) {
	args = append(args, now-1)
	if _, err := r.sweep(ctx, where+" AND "+expiredSQL, args...); err != nil {
		return 0, err
	}
	return r.sweep(ctx, where+" AND "+liveSQL, args...)
}

func (r *repository) purge(ctx context.Context, now int64) (int64, error) {
	var serverNow int64
	if err := r.query(ctx, func(rows *sql.Rows) error { return rows.Scan(&serverNow) }, "SELECT UNIX_TIMESTAMP()"); err != nil {
		return 0, err
	}
	return r.sweep(ctx, "expires BETWEEN 1 AND ?", min(now, serverNow)-1)
}

// sweep deletes the rows that match. A DELETE over a range would lock a
// secondary index before the rows, the reverse of a C++ zone's UPDATE by id,
// and make that the victim of a deadlock that it does not retry. So the ids are
// read without locks, and deleted by primary key if they still match.
func (r *repository) sweep(ctx context.Context, where string, args ...any) (deleted int64, err error) {
	for {
		var ids []uint64
		err := r.query(ctx, func(rows *sql.Rows) error {
			ids = append(ids, 0)
			return rows.Scan(&ids[len(ids)-1])
		}, "SELECT id FROM data_buckets WHERE "+where+" LIMIT "+strconv.Itoa(sweepPage), args...)
		if err != nil {
			return deleted, err
		}
		slices.Sort(ids)
		for step := range slices.Chunk(ids, sweepStep) {
			o, err := r.exec(ctx, deleteByID+idList(step)+" AND "+where, args...)
			if deleted += o.affected; err != nil {
				return deleted, err
			}
		}
		if len(ids) < sweepPage {
			return deleted, nil
		}
	}
}
