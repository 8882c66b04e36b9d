package buckettest

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest/internal/standin"
)

// A Mock is a store that needs no server. The test says, in order, which calls
// must reach the database and what each finds there. A call that is not
// expected, or an expected one that is never made, fails the test by name.
//
// The store is the real one, so it checks its input and has its cache: a read
// that the cache answers reaches no database, and must not be expected. Expiries
// are not compared. Test other calls, and expiry, on a server with [New].
type Mock struct {
	Store *databucket.Store
	// SQL is for the game's own statements, in Tx.Exec and Tx.Select.
	SQL sqlmock.Sqlmock

	db *standin.Database
}

// NewMock returns a mock, and checks its expectations when the test ends.
func NewMock(tb testing.TB, opts ...databucket.Option) *Mock {
	tb.Helper()
	name := rand.Text()
	game, mock, err := sqlmock.NewWithDSN(name)
	if err != nil {
		tb.Fatalf("buckettest: %v", err)
	}
	m := &Mock{SQL: mock, db: standin.New(game.Driver(), name, func(err error) { tb.Errorf("buckettest: %v", err) })}
	pool := sql.OpenDB(m.db)
	if m.Store, err = databucket.New(pool, append([]databucket.Option{databucket.WithRefreshInterval(0)}, opts...)...); err != nil {
		tb.Fatalf("buckettest: %v", err)
	}
	cleanup(tb, func() error {
		err := errors.Join(m.Store.Close(), pool.Close(), m.db.Unmet(), mock.ExpectationsWereMet())
		_ = game.Close() // sqlmock complains that this was not expected
		return err
	})
	return m
}

// An Expectation is one call. It succeeds unless it is told otherwise.
type Expectation struct{ call *standin.Call }

// Fails makes the call fail definitely, with an error that wraps err.
func (e Expectation) Fails(err error) { e.call.Err = standin.Refusal(err) }

// UnknownOutcome loses the reply to a write, which then returns [databucket.ErrUnknownOutcome].
func (e Expectation) UnknownOutcome() { e.call.Err, e.call.ErrOnWrite = mysql.ErrInvalidConn, true }

func (m *Mock) expect(kind standin.Kind, verb string, b standin.Bucket) Expectation {
	name := fmt.Sprintf("%s of %s %q", verb, b.Scope, b.Key)
	return Expectation{m.db.Expect(&standin.Call{Kind: kind, Name: name, Scope: b.Scope, Buckets: []*standin.Bucket{&b}})}
}

// ExpectGet expects a Get or Lookup that finds value.
func (m *Mock) ExpectGet(scope databucket.Scope, key, value string) Expectation {
	return m.expect(standin.Read, "Get", standin.Bucket{Scope: scope, Key: key, Before: standin.Is(value)})
}

// ExpectMiss expects a Get or Lookup that finds nothing.
func (m *Mock) ExpectMiss(scope databucket.Scope, key string) Expectation {
	return m.expect(standin.Read, "Get", standin.Bucket{Scope: scope, Key: key, Before: standin.Absent})
}

// ExpectSet expects a Set of value.
func (m *Mock) ExpectSet(scope databucket.Scope, key, value string) Expectation {
	return m.expect(standin.Write, "Set", standin.Bucket{Scope: scope, Key: key, After: standin.Is(value)})
}

// ExpectDelete expects a Delete that returns existed.
func (m *Mock) ExpectDelete(scope databucket.Scope, key string, existed bool) Expectation {
	b := standin.Bucket{Scope: scope, Key: key, Before: standin.Absent, After: standin.Absent}
	if existed {
		b.Before = standin.Present
	}
	return m.expect(standin.Write, "Delete", b)
}

// ExpectIncr expects an Incr by delta that returns sum.
func (m *Mock) ExpectIncr(scope databucket.Scope, key string, delta, sum int64) Expectation {
	text := func(n int64) standin.Value { return standin.Is(strconv.FormatInt(n, 10)) }
	return m.expect(standin.Write, "Incr", standin.Bucket{Scope: scope, Key: key, Before: text(sum - delta), After: text(sum)})
}

// ExpectClaim expects a SetIfAbsent of value that returns won.
func (m *Mock) ExpectClaim(scope databucket.Scope, key, value string, won bool) Expectation {
	if !won {
		return m.expect(standin.LostClaim, "SetIfAbsent", standin.Bucket{Scope: scope, Key: key, Before: standin.Present})
	}
	return m.expect(standin.Write, "SetIfAbsent", standin.Bucket{Scope: scope, Key: key, Before: standin.Absent, After: standin.Is(value)})
}

// ExpectLoad expects a Load, LoadBots or Acquire of an owner that has these
// rows. A call with several owners needs an expectation for each.
func (m *Mock) ExpectLoad(scope databucket.Scope, rows map[string]string) Expectation {
	return Expectation{m.db.Expect(&standin.Call{Kind: standin.Load, Name: "Load of " + scope.String(), Scope: scope, Rows: rows})}
}

// A Transaction is the expectation of one Transact, Once or SetMany. It finds
// what Finds says, and otherwise what earlier calls have left. When it commits,
// it must have made exactly the changes that are named.
type Transaction struct{ Expectation }

// ExpectTransaction expects a transaction. With no change named, it may roll back.
func (m *Mock) ExpectTransaction() Transaction {
	return Transaction{Expectation{m.db.Expect(&standin.Call{Kind: standin.Transaction, Name: "transaction"})}}
}

func (t Transaction) with(b standin.Bucket) Transaction {
	t.call.Buckets = append(t.call.Buckets, &b)
	t.call.Name += fmt.Sprintf(", with %s %q", b.Scope, b.Key)
	return t
}

// Finds gives a bucket its value before the transaction.
func (t Transaction) Finds(scope databucket.Scope, key, value string) Transaction {
	return t.with(standin.Bucket{Scope: scope, Key: key, Before: standin.Is(value)})
}

// Sets expects it to leave a bucket with value.
func (t Transaction) Sets(scope databucket.Scope, key, value string) Transaction {
	return t.with(standin.Bucket{Scope: scope, Key: key, After: standin.Is(value)})
}

// SetsAny expects it to leave a bucket with any value, as Once does its receipt.
func (t Transaction) SetsAny(scope databucket.Scope, key string) Transaction {
	return t.with(standin.Bucket{Scope: scope, Key: key, After: standin.Present})
}

// Deletes expects it to leave a bucket absent.
func (t Transaction) Deletes(scope databucket.Scope, key string) Transaction {
	return t.with(standin.Bucket{Scope: scope, Key: key, After: standin.Absent})
}
