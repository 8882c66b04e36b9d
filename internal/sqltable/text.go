package sqltable

import (
	"database/sql"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
)

// The parts of statements that the SQL for one row shares with this package.
const (
	// ByKey and byID name their index because the server may choose to scan a small
	// table, and that locks every row.
	ByKey = "data_buckets FORCE INDEX (`keys`)"
	byID  = "data_buckets FORCE INDEX (PRIMARY)"

	inScope = "account_id = ? AND character_id = ? AND npc_id = ? AND bot_id = ? AND zone_id = ? AND instance_id = ?"
	// AtRow takes the arguments that [AppendKey] adds.
	AtRow     = "`key` = ? AND " + inScope
	hasPrefix = "`key`" + sqlconn.HasPrefix

	// InsertInto is followed by a key, a scope's columns, a value and an expiry.
	InsertInto = "INSERT INTO data_buckets (`key`, " + core.ScopeColumns + ", value, expires) VALUES "

	// The argument of these is the last second that is over: now - 1. COALESCE also
	// stops the server from using the expiry indexes, whose range locks cause deadlocks.
	Live    = "COALESCE(data_buckets.expires, 0) NOT BETWEEN 1 AND ?"
	expired = "COALESCE(data_buckets.expires, 0) BETWEEN 1 AND ?"
	// WasExpired is like expired, but can use an index and is quicker to parse.
	// It is NULL where expires is NULL.
	WasExpired = "expires BETWEEN 1 AND ?"

	// ShareLock and forUpdate end a SELECT.
	ShareLock = " LOCK IN SHARE MODE"
	forUpdate = " FOR UPDATE"
	// NOWAIT is spelled as comments that only MySQL 8 and MariaDB read. An older server waits.
	shareLockNow = " /*!80001 FOR SHARE NOWAIT */ /*M! LOCK IN SHARE MODE NOWAIT */"
	forUpdateNow = " FOR UPDATE /*!80001 NOWAIT */ /*M! NOWAIT */"
)

// FailUnless is an expression with all 64 bits set if condition is true. If it is
// not, the sum overflows, and the statement fails with [OutOfRange]. That says "no"
// where a WHERE cannot, or where 0 rows already means something else.
func FailUnless(condition string) string { return "(~0 + ((" + condition + ") IS NOT TRUE))" }

// IsPlainInteger is the condition that a column has a number which survives a round
// trip through CAST. In a write, other text may fail with [TruncatedNumber] instead.
func IsPlainInteger(column string) string {
	return "CAST(CAST(" + column + " AS SIGNED) AS BINARY) = CAST(" + column + " AS BINARY)"
}

// AppendKey adds a key and its scope's columns.
func AppendKey(args []any, k core.RowKey) []any { return appendScope(append(args, k.Key), k.Scope) }

func appendScope(args []any, scope core.ScopeID) []any {
	for _, value := range scope.Columns() {
		args = append(args, value)
	}
	return args
}

// Stored receives a row's nullable columns.
type Stored struct {
	Value   sql.NullString
	Expires sql.NullInt64
}

// Row takes a NULL value for empty, and a NULL expiry for never.
func (s *Stored) Row() core.Row { return core.Stored(s.Value.String, uint32(s.Expires.Int64)) }

func marks(n int) string { return "?" + strings.Repeat(", ?", n-1) }

func itoa(n uint64) string { return strconv.FormatUint(n, 10) }

func numberList(numbers []uint64) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = itoa(n)
	}
	return "(" + strings.Join(texts, ", ") + ")"
}
