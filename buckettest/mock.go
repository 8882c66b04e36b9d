package buckettest

import (
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strconv"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest/internal/standin"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/owners"
)

// A Mock is a store that needs no server. The test says, in order, which calls
// must reach the database and what each finds there. A call that is not
// expected, or an expected one that is never made, fails the test by name. So a
// Get and then a Set cannot pass for an Incr or a claim.
//
// The store is the real one, so it checks its input and has its cache: a read
// that the cache answers reaches no database, and must not be expected. Expiries
// are not compared. Test other calls, and expiry, on a server with [New].
//
// The writes of a queue or a session need no expectations, because they merge and
// commit at no fixed time. Flush them, and then look at [Mock.Stored].
type Mock struct {
	Store *databucket.Store
	// SQL is for the game's own statements, in Tx.Exec and Tx.Select.
	SQL sqlmock.Sqlmock

	db *standin.Database
}

// NewMock returns a mock, and checks its expectations when the test ends.
func NewMock(tb testing.TB, opts ...databucket.Option) *Mock {
	tb.Helper()
	game, mock, err := sqlmock.New()
	if err != nil {
		tb.Fatalf("buckettest: %v", err)
	}
	m := &Mock{SQL: mock, db: standin.New(game, func(err error) { tb.Errorf("buckettest: %v", err) })}
	pool := sql.OpenDB(m.db)
	// A test cannot expect a call that comes at a random time.
	quiet := []databucket.Option{databucket.WithRefreshInterval(0), databucket.WithWatchInterval(math.MaxInt64)}
	if m.Store, err = databucket.New(pool, append(quiet, opts...)...); err != nil {
		tb.Fatalf("buckettest: %v", err)
	}
	cleanup(tb, func() error {
		err := errors.Join(m.Store.Close(), pool.Close(), m.db.Unmet(), mock.ExpectationsWereMet())
		_ = game.Close() // sqlmock complains that this was not expected
		return err
	})
	return m
}

// Stored returns a bucket as it is in the mock's database, even if it has expired.
func (m *Mock) Stored(scope databucket.Scope, key string) (value string, ok bool) {
	return m.db.Stored(standin.Bucket{RowKey: at(scope, key)})
}

// Change sets a bucket as another zone would. When it returns, the store has refreshed
// its loaded owners and polled its watches.
func (m *Mock) Change(scope databucket.Scope, key, value string) {
	m.db.Change(standin.Bucket{RowKey: at(scope, key), After: standin.Is(value)})
}

// Remove is [Mock.Change] that deletes the bucket.
func (m *Mock) Remove(scope databucket.Scope, key string) {
	m.db.Change(standin.Bucket{RowKey: at(scope, key), After: standin.Absent})
}

// TakeAway acquires an owner as another zone would. When it returns, the store knows
// that its hold is lost, and the owner's session has ended.
func (m *Mock) TakeAway(scope databucket.Scope) { m.db.TakeHold(owners.ID(scope)) }

func at(scope databucket.Scope, key string) core.RowKey {
	return core.RowKey{Scope: owners.ID(scope), Key: key}
}

// An Expectation is one call. It succeeds unless it is told otherwise.
type Expectation struct{ call *standin.Call }

// Fails makes the call fail definitely, with an error that wraps err. For a write
// to an acquired owner, [databucket.ErrNotOwner] acts as a real loss does: the store
// drops that owner's cache, and refuses its later writes.
func (e Expectation) Fails(err error) { e.call.Err, e.call.LoseReply = err, false }

// UnknownOutcome loses the reply to a write, which then returns [databucket.ErrUnknownOutcome].
func (e Expectation) UnknownOutcome() { e.call.Err, e.call.LoseReply = nil, true }

func (m *Mock) expect(name core.Call, b standin.Bucket) Expectation {
	return Expectation{m.db.Expect(&standin.Call{Name: name, Label: standin.Label(name, b.Scope, b.Key), Scope: b.Scope, Buckets: []standin.Bucket{b}})}
}

// ExpectGet expects a Get, Lookup or Watch that finds value. A watch keeps that
// value until [Mock.Change] or [Mock.Remove].
//
// It and [Mock.ExpectMiss] can also say what a Take, SetIfAbsent, CompareAndSwap or
// nested write finds. If that call changes the bucket, expect the write next.
func (m *Mock) ExpectGet(scope databucket.Scope, key, value string) Expectation {
	return m.expect(standin.Get, standin.Bucket{RowKey: at(scope, key), Before: standin.Is(value)})
}

// ExpectMiss expects a Get or Lookup that finds nothing.
func (m *Mock) ExpectMiss(scope databucket.Scope, key string) Expectation {
	return m.expect(standin.Get, standin.Bucket{RowKey: at(scope, key), Before: standin.Absent})
}

// ExpectSet expects a Set of value, or a CompareAndSwap or Update that stores it.
func (m *Mock) ExpectSet(scope databucket.Scope, key, value string) Expectation {
	return m.expect(core.Set, standin.Bucket{RowKey: at(scope, key), After: standin.Is(value)})
}

// ExpectDelete expects a Delete or Take that finds a bucket, or does not.
func (m *Mock) ExpectDelete(scope databucket.Scope, key string, existed bool) Expectation {
	b := standin.Bucket{RowKey: at(scope, key), Before: standin.Absent, After: standin.Absent}
	if existed {
		b.Before = standin.Present
	}
	return m.expect(core.Delete, b)
}

// ExpectIncr expects an Incr by delta that returns sum.
func (m *Mock) ExpectIncr(scope databucket.Scope, key string, delta, sum int64) Expectation {
	text := func(n int64) standin.Value { return standin.Is(strconv.FormatInt(n, 10)) }
	return m.expect(core.Incr, standin.Bucket{RowKey: at(scope, key), Before: text(sum - delta), After: text(sum)})
}

// ExpectClaim expects a SetIfAbsent of value that returns won.
func (m *Mock) ExpectClaim(scope databucket.Scope, key, value string, won bool) Expectation {
	if !won {
		return m.expect(core.SetIfAbsent, standin.Bucket{RowKey: at(scope, key), Before: standin.Present})
	}
	return m.expect(core.SetIfAbsent, standin.Bucket{RowKey: at(scope, key), Before: standin.Absent, After: standin.Is(value)})
}

// ExpectLoad expects a Load, LoadBots, Acquire or Enter of an owner that has
// these rows. A call with several owners needs an expectation for each.
func (m *Mock) ExpectLoad(scope databucket.Scope, rows map[string]string) Expectation {
	return Expectation{m.db.Expect(&standin.Call{Name: standin.Load, Label: standin.Label(standin.Load, owners.ID(scope), ""), Scope: owners.ID(scope), Rows: rows})}
}

// A Transaction is the expectation of one Transact, Once or SetMany. It finds
// what Finds says, and otherwise what earlier calls have left. When it commits,
// it must have made exactly the changes that are named.
type Transaction struct{ Expectation }

// ExpectTransaction expects a transaction. With no change named, it may roll back.
func (m *Mock) ExpectTransaction() Transaction {
	return Transaction{Expectation{m.db.Expect(&standin.Call{Name: standin.Transaction, Label: string(standin.Transaction)})}}
}

func (t Transaction) with(b standin.Bucket) Transaction {
	t.call.Buckets = append(t.call.Buckets, b)
	t.call.Label += fmt.Sprintf(", with %s %q", b.Scope, b.Key)
	return t
}

// Finds gives a bucket its value before the transaction.
func (t Transaction) Finds(scope databucket.Scope, key, value string) Transaction {
	return t.with(standin.Bucket{RowKey: at(scope, key), Before: standin.Is(value)})
}

// Sets expects it to leave a bucket with value.
func (t Transaction) Sets(scope databucket.Scope, key, value string) Transaction {
	return t.with(standin.Bucket{RowKey: at(scope, key), After: standin.Is(value)})
}

// SetsAny expects it to leave a bucket with any value, as Once does its receipt.
func (t Transaction) SetsAny(scope databucket.Scope, key string) Transaction {
	return t.with(standin.Bucket{RowKey: at(scope, key), After: standin.Present})
}

// Deletes expects it to leave a bucket absent.
func (t Transaction) Deletes(scope databucket.Scope, key string) Transaction {
	return t.with(standin.Bucket{RowKey: at(scope, key), After: standin.Absent})
}
