package admin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/words"
)

// Exported counts the rows of an export.
type Exported struct {
	Buckets int64
	Left    int64 // rows of the target that import could not restore
	// Ownerless counts the rows that name an owner of the target, and yet are in no scope.
	Ownerless int64
}

// snapshotSections are a target's sections, which also have the rows that name
// one of its owners beside another.
func snapshotSections(t Target) []layout.Range {
	sections := Query{Target: t}.sections()
	if column := core.Kind(t.Scope.Kind()).Column(); column != "" {
		sections[0].Where = fmt.Sprintf("%s = %d AND instance_id = %d AND NOT %s", column, t.Scope.ID(), t.Scope.InstanceID(), isExpired)
	} else if column := core.Kind(t.Kind).Column(); column != "" {
		sections[0].Where = column + " > 0 AND NOT " + isExpired
	}
	return sections
}

// Export calls write on each live bucket of a target, from one snapshot, and left
// on each row that import could not restore. It reads only the target's rows
// wherever the table has an index for them.
func (a *Admin) Export(ctx context.Context, t Target, write func(databucket.Bucket) error, left func(why string)) (done Exported, err error) {
	if err := a.CheckTable(ctx); err != nil {
		return done, err
	}
	if err := a.checkCharset(ctx, Query{Target: t}, "`key`", "value"); err != nil {
		return done, refusal(err)
	}
	var selects []string
	var args []any
	for _, s := range snapshotSections(t) {
		selects, args = append(selects, "SELECT "+layout.RowColumns+" FROM data_buckets WHERE "+s.Where), append(args, s.Args...)
	}
	var row layout.Row
	fields := row.Fields()
	err = a.db.Stream(ctx, func(rows *sql.Rows) (bool, error) {
		if err := rows.Scan(fields...); err != nil {
			return false, err
		}
		b, err := bucketOf(&row)
		if err == nil {
			err = a.store.Check(b)
		}
		switch {
		case b.Scope == databucket.Scope{} && !t.everything():
			done.Ownerless++
		case !t.Has(b.Scope, b.Key):
		case err != nil:
			done.Left++
			left(words.Cause(err))
		default:
			done.Buckets++
			return true, write(b)
		}
		return true, nil
	}, strings.Join(selects, " UNION ALL ")+" ORDER BY id", args...)
	return done, err
}

// checkCharset refuses a connection, such as one with charset=latin1, over which
// the server would send question marks for some of a query's text.
func (a *Admin) checkCharset(ctx context.Context, q Query, columns ...string) error {
	charset := a.server.Charset
	if charset == "utf8mb4" {
		return nil
	}
	var changes []string
	for _, column := range columns {
		changes = append(changes, fmt.Sprintf("CAST(CONVERT(%[1]s USING utf8mb4) AS BINARY) <> CAST(CONVERT(CONVERT(%[1]s USING %[2]s) USING utf8mb4) AS BINARY)", column, charset))
	}
	for _, s := range q.sections() {
		ids, err := sqlconn.Select[string](ctx, a.db, "SELECT id FROM data_buckets WHERE "+s.Where+" AND ("+strings.Join(changes, " OR ")+") LIMIT 5", s.Args...)
		if err != nil {
			return err
		}
		if len(ids) > 0 {
			return errors.New("the DSN's charset, " + charset + ", cannot spell the text of row " + strings.Join(ids, ", ") + "; leave charset out of the DSN")
		}
	}
	return nil
}
