package sqltable

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A hold is a row of databucket_holds with a token. Acquire commits its store's
// token, and each write of the holder checks under a shared lock that the token
// is still its own. So either the write commits before Acquire can, or it sees
// the new token and changes nothing.
//
// A write takes that lock last, once it has its rows. Otherwise an Acquire would
// wait behind a write that is itself waiting.

// isHeld is the condition that the hold is good. zero, unless empty, is an
// expression that is 0. The server must work it out first, with any locks that takes.
func isHeld(h *core.Hold, zero, lock string) string {
	owner := itoa(h.Scope.Number())
	if zero != "" {
		owner += " | " + zero
	}
	return "(SELECT token FROM databucket_holds WHERE kind = '" + h.Scope.Kind.String() + "' AND owner = " + owner + lock + ") <=> " + itoa(h.Token)
}

// StillHeld continues a condition, with the holds locked after zero is known.
func StillHeld(holds []*core.Hold, zero string) (sql string) {
	for _, h := range holds {
		sql += " AND " + isHeld(h, zero, ShareLock)
	}
	return sql
}

// FirstLost is an expression for the place of the first hold that is lost,
// counted from 1, or 0 if none is.
func FirstLost(holds []*core.Hold) string {
	var sql strings.Builder
	for i, h := range holds {
		sql.WriteString(" WHEN NOT (" + isHeld(h, "", "") + ") THEN " + strconv.Itoa(i+1))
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

func holdNameOf(scope core.ScopeID) holdName { return holdName{scope.Kind.String(), scope.Number()} }

// sql needs no escaping, because only our own names of kinds are ever selected.
func (n holdName) sql() string { return "'" + n.Kind + "', " + itoa(n.Owner) }

// A holdRow is a row of databucket_holds.
type holdRow struct {
	holdName
	Token, Acquires uint64
}

// ofOwners is the condition for some owners' rows of databucket_holds.
func ofOwners(scopes []core.ScopeID) string {
	var terms []string
	for _, kind := range [...]core.Kind{core.Client, core.Bot, core.Zone} {
		var owners []uint64
		for _, scope := range scopes {
			if scope.Kind == kind {
				owners = append(owners, scope.Number())
			}
		}
		if len(owners) > 0 {
			terms = append(terms, "kind = '"+kind.String()+"' AND owner IN "+numberList(owners))
		}
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

// holdsByKey names its index because a scan, which suits a small table, locks every row.
const holdsByKey = "databucket_holds FORCE INDEX (PRIMARY)"

func selectHolds(ctx context.Context, from sqlconn.Source, scopes []core.ScopeID, lock string) (map[holdName]holdRow, error) {
	rows, err := sqlconn.Select[holdRow](ctx, from, "SELECT kind, owner, token, "+acquiresSQL+" AS acquires FROM "+holdsByKey+" WHERE "+ofOwners(scopes)+lock)
	byName := make(map[holdName]holdRow, len(rows))
	for _, r := range rows {
		byName[r.holdName] = r
	}
	return byName, err
}

// TakeHolds commits a token of this store's for each scope, and returns them.
// The scopes are sorted, so that two zones do not deadlock.
func (c *Client) TakeHolds(ctx context.Context, scopes []core.ScopeID, choose func(core.ScopeID, uint64) uint64) (tokens []uint64, err error) {
	for part := range slices.Chunk(scopes, maxHoldsPerStatement) {
		taken, err := c.swapTokens(ctx, part, choose)
		if err != nil {
			return nil, c.Failed(err)
		}
		tokens = append(tokens, taken...)
	}
	return tokens, nil
}

// maxRaces is how often an Acquire may lose a race before it locks the holds.
const maxRaces = 3

// swapTokens reads the holds, and takes them if no other Acquire has come
// between. That guards against this:
//
//	A's statement is sent; A gives up; B acquires; A's statement arrives
//
// A crowd has only one winner in each round, so after a few lost races it locks
// the holds. That is not the first choice, because a zone that stalls while it
// has those locks delays all others.
func (c *Client) swapTokens(ctx context.Context, scopes []core.ScopeID, choose func(core.ScopeID, uint64) uint64) (tokens []uint64, err error) {
	for range maxRaces {
		found, err := selectHolds(ctx, c.Conn, scopes, "")
		if err != nil {
			return nil, err
		}
		tokens, swap := planSwap(scopes, found, choose)
		if _, err := c.Conn.Exec(ctx, sqlconn.Statement{Query: swap}); !sqlconn.ServerError(err, OutOfRange) {
			return tokens, err
		}
		c.Conn.Retries.Add(1)
	}
	err = c.Conn.Transact(ctx, func(tx *sqlconn.Tx) error {
		found, err := selectHolds(ctx, tx, scopes, " FOR UPDATE")
		if err != nil {
			return err
		}
		var swap string
		tokens, swap = planSwap(scopes, found, choose)
		if _, err := tx.Exec(ctx, swap); sqlconn.ServerError(err, OutOfRange) {
			tx.Restart() // a hold had no row to lock
		}
		return tx.Commit(ctx)
	})
	return tokens, err
}

// planSwap returns a token for each scope, and a statement that stores them. It
// fails with OutOfRange unless the holds are still as found.
// It counts the Acquire even where the token stays, so that a late one fails.
func planSwap(scopes []core.ScopeID, found map[holdName]holdRow, choose func(core.ScopeID, uint64) uint64) (tokens []uint64, swap string) {
	tokens, values := make([]uint64, len(scopes)), make([]string, len(scopes))
	var seen []string
	for i, scope := range scopes {
		name := holdNameOf(scope)
		old, exists := found[name]
		tokens[i] = choose(scope, old.Token)
		if exists {
			seen = append(seen, "("+name.sql()+", "+itoa(old.Token)+", "+itoa(old.Acquires)+")")
		}
		values[i] = "(" + name.sql() + ", " + itoa(tokens[i]) + ")"
	}
	unchanged := "FALSE"
	if len(seen) > 0 {
		unchanged = "(kind, owner, token, " + acquiresSQL + ") IN (" + strings.Join(seen, ", ") + ")"
	}
	return tokens, "INSERT INTO databucket_holds (kind, owner, token) VALUES " + strings.Join(values, ", ") +
		" ON DUPLICATE KEY UPDATE writes = " + FailUnless(unchanged) + " & (writes + " + oneAcquire + "), token = VALUES(token)"
}

// FindLost returns those of some holds that are lost. It locks nothing.
func (c *Client) FindLost(ctx context.Context, holds []*core.Hold) ([]*core.Hold, error) {
	lost, err := selectLost(ctx, c.Conn, holds, "")
	return lost, c.Failed(err)
}

// CheckHolds tells a write that matched no row whether a lost hold was why.
func (c *Client) CheckHolds(ctx context.Context, holds []*core.Hold) error {
	return lostError(c.FindLost(ctx, holds))
}

func lostError(lost []*core.Hold, err error) error {
	if err == nil && len(lost) > 0 {
		return core.LostHoldError{Hold: lost[0]}
	}
	return err
}

func scopesOf(holds []*core.Hold) []core.ScopeID {
	scopes := make([]core.ScopeID, len(holds))
	for i, h := range holds {
		scopes[i] = h.Scope
	}
	return scopes
}

func selectLost(ctx context.Context, from sqlconn.Source, holds []*core.Hold, lock string) (lost []*core.Hold, err error) {
	for part := range slices.Chunk(holds, maxHoldsPerStatement) {
		found, err := selectHolds(ctx, from, scopesOf(part), lock)
		if err != nil {
			return nil, err
		}
		for _, h := range part {
			if found[holdNameOf(h.Scope)].Token != h.Token {
				lost = append(lost, h)
			}
		}
	}
	return lost, nil
}

// lockHolds checks holds, and keeps them from being taken until the transaction
// ends. A cluster sees only writes, so there it changes each hold's row.
func lockHolds(ctx context.Context, tx *sqlconn.Tx, table *Table, holds []*core.Hold) error {
	if table.Server.Cluster {
		for part := range slices.Chunk(holds, maxHoldsPerStatement) {
			if _, err := tx.Exec(ctx, "UPDATE "+holdsByKey+" SET writes = writes + 1 WHERE "+ofOwners(scopesOf(part))); err != nil {
				return err
			}
		}
	}
	return lostError(selectLost(ctx, tx, holds, ShareLock))
}

// ExecHeld runs writes that commit together, and only if the holds are good. It returns
// how many rows the last one matched. It leaves counting a failure to its caller.
func (c *Client) ExecHeld(ctx context.Context, holds []*core.Hold, writes ...sqlconn.Statement) (matched int64, err error) {
	if len(holds) == 0 && len(writes) == 1 {
		result, err := c.Conn.Exec(ctx, writes[0])
		return result.Rows, err
	}
	err = c.Conn.Transact(ctx, func(tx *sqlconn.Tx) error {
		for _, s := range writes {
			reply, err := tx.Exec(ctx, s.Query, s.Args...)
			if err == nil {
				matched, err = reply.RowsAffected()
			}
			if err != nil {
				return err
			}
		}
		if err := lockHolds(ctx, tx, c.Table(), holds); err != nil {
			return err
		}
		return tx.Commit(ctx)
	})
	if err != nil {
		return 0, err
	}
	return matched, nil
}

// EndHolds ends every hold on an instance, unless one of own has gone to another
// store. It stores the token 0, which no store has: zones may not delete these rows.
func (c *Client) EndHolds(ctx context.Context, instance uint16, own []*core.Hold) error {
	zones, err := sqlconn.Select[uint64](ctx, c.Conn, "SELECT owner >> 16 FROM databucket_holds WHERE kind = 'zone' AND owner & 65535 = ? AND token <> 0", int64(instance))
	if sqlconn.MissingTable(err) {
		return nil // and so this account has never acquired anything
	}
	if err != nil || len(zones) == 0 {
		return c.Failed(err)
	}
	scopes := make([]core.ScopeID, len(zones))
	for i, id := range zones {
		scopes[i] = core.ScopeID{Kind: core.Zone, ID: id, Instance: instance}
	}
	return c.Failed(c.Conn.Transact(ctx, func(tx *sqlconn.Tx) error {
		found, _ := selectHolds(ctx, tx, scopes, forUpdate) // tx keeps any failure
		for _, h := range own {
			if token := found[holdNameOf(h.Scope)].Token; token != 0 && token != h.Token {
				return core.LostHoldError{Hold: h}
			}
		}
		_, _ = tx.Exec(ctx, "UPDATE "+holdsByKey+" SET token = 0, writes = writes + "+oneAcquire+" WHERE "+ofOwners(scopes))
		return tx.Commit(ctx)
	}))
}
