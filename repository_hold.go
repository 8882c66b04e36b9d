package databucket

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A hold is a row of databucket_holds with a random token. Acquire commits a
// new token, and each write of the holder checks under a shared lock that the
// token is still its own. So either the write commits before Acquire can, or it
// sees the new token and changes nothing.

const shareLock = " LOCK IN SHARE MODE"

func (h *hold) rowSQL() string {
	return "kind = '" + h.scope.kind.String() + "' AND owner = " + itoa(h.scope.ownerNumber())
}

func (h *hold) isHeldSQL(lock string) string {
	return "(SELECT token FROM databucket_holds WHERE " + h.rowSQL() + lock + ") <=> " + itoa(h.token)
}

// stillHeld continues a WHERE.
func stillHeld(holds []*hold) (sql string) {
	for _, h := range holds {
		sql += " AND " + h.isHeldSQL(shareLock)
	}
	return sql
}

// firstLost is an expression for the place of the first hold that is lost,
// counted from 1, or 0 if none is.
func firstLost(holds []*hold, lock string) string {
	var sql strings.Builder
	for i, h := range holds {
		sql.WriteString(" WHEN NOT (" + h.isHeldSQL(lock) + ") THEN " + strconv.Itoa(i+1))
	}
	return "CASE" + sql.String() + " ELSE 0 END"
}

// maxHoldsPerStatement keeps a statement far below any packet limit.
const maxHoldsPerStatement = 1000

// takeHolds commits the token of one Acquire. Its holds are sorted, so that two
// zones do not deadlock.
func (r *repository) takeHolds(ctx context.Context, holds []*hold) error {
	for part := range slices.Chunk(holds, maxHoldsPerStatement) {
		values := make([]string, len(part))
		for i, h := range part {
			values[i] = "('" + h.scope.kind.String() + "', " + itoa(h.scope.ownerNumber()) + ", " + itoa(h.token) + ")"
		}
		if _, err := r.client.Exec(ctx, sqlconn.Statement{Query: "INSERT INTO databucket_holds (kind, owner, token) VALUES " +
			strings.Join(values, ", ") + " ON DUPLICATE KEY UPDATE token = " + itoa(part[0].token)}); err != nil {
			return r.failed(err)
		}
	}
	return nil
}

// checkHolds tells a write that matched no row whether a lost hold was why.
func (r *repository) checkHolds(ctx context.Context, holds []*hold) error {
	return r.failed(selectLost(ctx, r.client, holds, ""))
}

func selectLost(ctx context.Context, from sqlconn.Source, holds []*hold, lock string) error {
	for part := range slices.Chunk(holds, maxHoldsPerStatement) {
		lost, err := sqlconn.Select[int](ctx, from, "SELECT "+firstLost(part, lock))
		switch {
		case err != nil:
			return err
		case len(lost) != 1:
			return errNoAnswer
		case lost[0] > 0:
			return lostHoldError{part[lost[0]-1]}
		}
	}
	return nil
}

// lockHolds checks holds, and keeps them from being taken until the transaction
// ends. A cluster sees only writes, so there it changes each hold's row.
func (r *repository) lockHolds(ctx context.Context, tx *sqlconn.Tx, holds []*hold) error {
	if !r.db.table.server.Cluster {
		return selectLost(ctx, tx, holds, shareLock)
	}
	for _, h := range holds {
		result, err := tx.Exec(ctx, "UPDATE databucket_holds SET writes = writes + 1 WHERE "+h.rowSQL()+" AND token = "+itoa(h.token))
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); err != nil {
			return err
		} else if n == 0 {
			return lostHoldError{h}
		}
	}
	return nil
}
