package core

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// A Backend is one store's way to its database. There are two: SQL, and
// buckettest.Mock. Neither knows of the cache.
type Backend interface {
	Get(context.Context, RowKey) (Row, error)
	// GetMany returns a row for each key. Keys may repeat.
	GetMany(context.Context, []RowKey) ([]Row, error)
	// Load returns the rows of owners of one kind, expired ones too.
	Load(context.Context, []ScopeID) (map[ScopeID][]KeyedRow, error)
	// Write returns the row as it now is, which may be unknown. It does so with
	// an error from the attempt's Edit too.
	Write(context.Context, *Attempt) (Row, error)
	// Transact runs body in a transaction, and again while it loses conflicts.
	// Unless body commits, the transaction is rolled back.
	Transact(ctx context.Context, body func(Tx) error) error

	// TakeHolds commits a token for each of some sorted scopes, and returns them.
	// It calls choose with the token that it found, or 0.
	TakeHolds(ctx context.Context, scopes []ScopeID, choose func(scope ScopeID, found uint64) uint64) ([]uint64, error)
	// FindLost returns those of some holds that are lost.
	FindLost(context.Context, []*Hold) ([]*Hold, error)

	Batches
	Counts() Counts
}

// Counts are a store's figures about its database.
type Counts struct{ Queries, Errors, Retries, UnknownOutcomes uint64 }

// A StandIn is a driver that takes the place of the database.
type StandIn interface {
	// Backends returns a new store's backend for calls, and that for its own work.
	Backends() (calls, background Backend)
	// OnChange takes a function to call after a test has played another zone.
	OnChange(func(context.Context))
}

// A Call names a write to one row.
type Call string

// The calls have their methods' names.
const (
	Set            Call = "Set"
	Delete         Call = "Delete"
	Incr           Call = "Incr"
	SetIfAbsent    Call = "SetIfAbsent"
	CompareAndSwap Call = "CompareAndSwap"
	Take           Call = "Take"
	Update         Call = "Update"
)

// An Attempt is one call's change to one row.
type Attempt struct {
	Call Call
	Write
	Delta int64  // of an Incr
	Old   string // of a CompareAndSwap

	// Edit defines the call. It may run several times, and the last counts. A backend
	// that does the same in one statement does not run it, and sets the results itself.
	Edit func(*Attempt, *Draft) error
	Sum  int64 // the result of an Incr
	OK   bool  // the bucket existed, was swapped, or was won

	Now    int64
	Holds  []*Hold
	Loaded bool // the cache wants the whole row back
	Guess  Row  // from the cache, for the statement to check; unknown if there is none
}

// A Tx locks rows, lets its caller change their drafts, and writes back those that
// differ. After its first failure every method fails, and nothing commits.
type Tx interface {
	// Lock returns a row for each key. Keys that are one bucket share a row.
	Lock(keys []RowKey, now int64) ([]*LockedRow, error)
	// KeepAbsent must follow a Lock whose caller relies on a row's staying absent.
	KeepAbsent() error
	// Renew must come before a row that has expired is made live again. It ends this
	// run, and the next one finds the row absent.
	Renew(rows ...*LockedRow) error

	// Keys returns the keys with a prefix that a scope has, in the table's order,
	// and keeps it from gaining any. It and Top and Rank see the drafts.
	Keys(scope ScopeID, prefix string) ([]RowKey, error)
	Top(kind Kind, key string, n int, now int64) ([]KeyedRow, error)
	Rank(k RowKey, now int64) (place int, err error)

	// Exec and Select run the game's own SQL.
	Exec(query string, args ...any) (sql.Result, error)
	Select(dest any, query string, args ...any) error

	// Commit writes the changed rows, and commits if the holds are good. It checks
	// readHolds only if it has something to commit. It calls last when only the
	// COMMIT is left, and that can still refuse.
	Commit(holds, readHolds []*Hold, last func() error) error
	// Fence makes Commit commit the rows even if none has changed, so that any
	// earlier commit of them has either happened or never will.
	Fence()

	Err() error
	// Fail ends the transaction with err, unless that is nil. It returns Err.
	Fail(err error) error
}

// Batches is the part of a Backend that commits a queue's writes exactly once.
type Batches interface {
	// CheckBatches returns the error that every batch would meet until an operator
	// has acted, or nil. known is false if the database did not answer.
	CheckBatches(context.Context) (known bool, refusal error)
	// Batch is Transact under a receipt. Without wait, a locked row is ErrBusy at once.
	Batch(ctx context.Context, r *Receipt, wait bool, body func(Tx) error) error
	// AddInPlace makes additions under a receipt, all or none, and keeps no row locked while
	// a reply travels. It reports false if a row is not a live integer with room.
	AddInPlace(context.Context, *Receipt, []Addition) (done bool, err error)
	// Outcome says whether a receipt's last batch has committed, and makes that final.
	// It is ErrUnknownOutcome if the receipt can no longer tell.
	Outcome(context.Context, *Receipt) (committed bool, err error)

	// FindBusy returns the owners of those keys that a batch could not have now. It
	// may miss some.
	FindBusy(context.Context, []RowKey) (map[ScopeID]bool, error)
	// Rehearse writes what body drafts and rolls back. It returns what a batch would meet.
	Rehearse(ctx context.Context, body func(Tx) error) error
}

// The failures of a batch that its sender tells apart.
var (
	ErrBusy    = errors.New("another transaction has locked a row")
	ErrRefused = errors.New("the server refuses what a row would contain")
)

// A Receipt numbers the batches of one sender. Its fields are the backend's, and the
// zero Receipt is a new one.
type Receipt struct {
	ID, Batch uint64
	Sent      time.Time // the last batch
	Stored    bool      // its row is known to have been committed
}

// An Addition is the sum of some increments of a row.
type Addition struct {
	RowKey
	Sum       int64
	Low, High int64 // the least and the greatest that the sum has been, from 0
	LiveAt    int64 // the second of the last increment
}
