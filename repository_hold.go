package databucket

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A hold is a row of databucket_holds with a token. Acquire commits its store's
// token, and each write of the holder checks under a shared lock that the token
// is still its own. So either the write commits before Acquire can, or it sees
// the new token and changes nothing.
//
// A write takes that lock last, once it has its rows. Otherwise an Acquire would
// wait behind a write that is itself waiting.

const shareLock = " LOCK IN SHARE MODE"

// isHeldSQL is the condition that the hold is good. zero, unless empty, is an
// expression that is 0. The server must work it out first, with any locks that takes.
func (h *hold) isHeldSQL(zero, lock string) string {
	owner := itoa(h.scope.ownerNumber())
	if zero != "" {
		owner += " | " + zero
	}
	return "(SELECT token FROM databucket_holds WHERE kind = '" + h.scope.kind.String() + "' AND owner = " + owner + lock + ") <=> " + itoa(h.token)
}

// stillHeld continues a condition, with the holds locked after zero is known.
func stillHeld(holds []*hold, zero string) (sql string) {
	for _, h := range holds {
		sql += " AND " + h.isHeldSQL(zero, shareLock)
	}
	return sql
}

// firstLost is an expression for the place of the first hold that is lost,
// counted from 1, or 0 if none is.
func firstLost(holds []*hold) string {
	var sql strings.Builder
	for i, h := range holds {
		sql.WriteString(" WHEN NOT (" + h.isHeldSQL("", "") + ") THEN " + strconv.Itoa(i+1))
	}
	return "CASE" + sql.String() + " ELSE 0 END"
}

// maxHoldsPerStatement keeps a statement far below any packet limit.
const maxHoldsPerStatement = 1000

// The column named writes has two counters. On a cluster, each write of the
// holder adds 1. Each Acquire adds oneAcquire.
const (
	oneAcquire  = "4294967296"
	acquiresSQL = "writes DIV " + oneAcquire
)

// A holdName is the primary key of databucket_holds.
type holdName struct {
	Kind  string
	Owner uint64
}

func holdNameOf(scope Scope) holdName { return holdName{scope.kind.String(), scope.ownerNumber()} }

// sql needs no escaping, because only our own names of kinds are ever selected.
func (n holdName) sql() string { return "'" + n.Kind + "', " + itoa(n.Owner) }

// A holdRow is a row of databucket_holds.
type holdRow struct {
	holdName
	Token, Acquires uint64
}

// ofOwners is the condition for some owners' rows of databucket_holds.
func ofOwners(scopes []Scope) string {
	var terms []string
	for _, kind := range [...]Kind{KindClient, KindBot, KindZone} {
		var owners []uint64
		for _, scope := range scopes {
			if scope.kind == kind {
				owners = append(owners, scope.ownerNumber())
			}
		}
		if len(owners) > 0 {
			terms = append(terms, "kind = '"+kind.String()+"' AND owner IN "+idList(owners))
		}
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

// holdsByKey names its index because a scan, which suits a small table, locks every row.
const holdsByKey = "databucket_holds FORCE INDEX (PRIMARY)"

func selectHolds(ctx context.Context, from sqlconn.Source, scopes []Scope, lock string) (map[holdName]holdRow, error) {
	rows, err := sqlconn.Select[holdRow](ctx, from, "SELECT kind, owner, token, "+acquiresSQL+" AS acquires FROM "+holdsByKey+" WHERE "+ofOwners(scopes)+lock)
	byName := make(map[holdName]holdRow, len(rows))
	for _, r := range rows {
		byName[r.holdName] = r
	}
	return byName, err
}

// takeHolds commits a token of this store's for each scope, and returns them.
// The scopes are sorted, so that two zones do not deadlock.
func (r *repository) takeHolds(ctx context.Context, scopes []Scope, source *tokenSource) (tokens []uint64, err error) {
	for part := range slices.Chunk(scopes, maxHoldsPerStatement) {
		taken, err := r.swapTokens(ctx, part, source)
		if err != nil {
			return nil, r.failed(err)
		}
		tokens = append(tokens, taken...)
	}
	return tokens, nil
}

// swapTokens reads the holds, and takes them if no other Acquire has come
// between. That guards against this:
//
//	A's statement is sent; A gives up; B acquires; A's statement arrives
//
// A crowd has only one winner in each round, so after a few lost races it locks
// the holds. That is not the first choice, because a zone that stalls while it
// has those locks delays all others.
func (r *repository) swapTokens(ctx context.Context, scopes []Scope, source *tokenSource) (tokens []uint64, err error) {
	for range maxGuesses {
		found, err := selectHolds(ctx, r.client, scopes, "")
		if err != nil {
			return nil, err
		}
		tokens, swap := planSwap(scopes, found, source)
		if _, err := r.client.Exec(ctx, sqlconn.Statement{Query: swap}); !sqlconn.ServerError(err, errOutOfRange) {
			return tokens, err
		}
		r.client.Retries.Add(1)
	}
	err = r.client.Transact(ctx, func(tx *sqlconn.Tx) error {
		found, err := selectHolds(ctx, tx, scopes, " FOR UPDATE")
		if err != nil {
			return err
		}
		var swap string
		tokens, swap = planSwap(scopes, found, source)
		if _, err := tx.Exec(ctx, swap); sqlconn.ServerError(err, errOutOfRange) {
			tx.Restart() // a hold had no row to lock
		}
		return tx.Commit(ctx)
	})
	return tokens, err
}

// planSwap returns a token for each scope, and a statement that stores them. It
// fails with errOutOfRange unless the holds are still as found.
//
// Where the store has the hold already it keeps its token, so that its writes
// under way stay good. It still counts the Acquire, so that a late one fails.
func planSwap(scopes []Scope, found map[holdName]holdRow, source *tokenSource) (tokens []uint64, swap string) {
	fresh := source.next() // after the read, so it is larger than any that this store has stored
	tokens, values := make([]uint64, len(scopes)), make([]string, len(scopes))
	var seen []string
	for i, scope := range scopes {
		name := holdNameOf(scope)
		tokens[i] = fresh
		if old, exists := found[name]; exists {
			seen = append(seen, "("+name.sql()+", "+itoa(old.Token)+", "+itoa(old.Acquires)+")")
			if source.isOwn(old.Token) {
				tokens[i] = old.Token
			}
		}
		values[i] = "(" + name.sql() + ", " + itoa(tokens[i]) + ")"
	}
	unchanged := "FALSE"
	if len(seen) > 0 {
		unchanged = "(kind, owner, token, " + acquiresSQL + ") IN (" + strings.Join(seen, ", ") + ")"
	}
	return tokens, "INSERT INTO databucket_holds (kind, owner, token) VALUES " + strings.Join(values, ", ") +
		" ON DUPLICATE KEY UPDATE writes = " + failUnless(unchanged) + " & (writes + " + oneAcquire + "), token = VALUES(token)"
}

// findLost returns those of some holds that are lost. It locks nothing.
func (r *repository) findLost(ctx context.Context, holds []*hold) ([]*hold, error) {
	lost, err := selectLost(ctx, r.client, holds, "")
	return lost, r.failed(err)
}

// checkHolds tells a write that matched no row whether a lost hold was why.
func (r *repository) checkHolds(ctx context.Context, holds []*hold) error {
	return lostError(r.findLost(ctx, holds))
}

func lostError(lost []*hold, err error) error {
	if err == nil && len(lost) > 0 {
		return lostHoldError{lost[0]}
	}
	return err
}

func scopesOf(holds []*hold) []Scope {
	scopes := make([]Scope, len(holds))
	for i, h := range holds {
		scopes[i] = h.scope
	}
	return scopes
}

func selectLost(ctx context.Context, from sqlconn.Source, holds []*hold, lock string) (lost []*hold, err error) {
	for part := range slices.Chunk(holds, maxHoldsPerStatement) {
		found, err := selectHolds(ctx, from, scopesOf(part), lock)
		if err != nil {
			return nil, err
		}
		for _, h := range part {
			if found[holdNameOf(h.scope)].Token != h.token {
				lost = append(lost, h)
			}
		}
	}
	return lost, nil
}

// lockHolds checks holds, and keeps them from being taken until the transaction
// ends. A cluster sees only writes, so there it changes each hold's row.
func (r *repository) lockHolds(ctx context.Context, tx *sqlconn.Tx, holds []*hold) error {
	if r.db.table.server.Cluster {
		for part := range slices.Chunk(holds, maxHoldsPerStatement) {
			if _, err := tx.Exec(ctx, "UPDATE "+holdsByKey+" SET writes = writes + 1 WHERE "+ofOwners(scopesOf(part))); err != nil {
				return err
			}
		}
	}
	return lostError(selectLost(ctx, tx, holds, shareLock))
}
