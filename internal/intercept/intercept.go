// Package intercept is how buckettest.Mock takes the database's place. A store
// whose pool has a [Database] for its driver tells it each call by name, and
// sends no SQL for that call.
//
// S is databucket.Scope, which this package cannot import.
package intercept

// The names of calls. Get also stands for Lookup and for each row of a GetMany,
// Load for each owner of a Load, LoadBots, Acquire or Refresh, and Transaction
// for every call that is one.
const (
	Get            = "Get"
	Set            = "Set"
	Delete         = "Delete"
	Incr           = "Incr"
	SetIfAbsent    = "SetIfAbsent"
	CompareAndSwap = "CompareAndSwap"
	Take           = "Take"
	Load           = "Load"
	Transaction    = "transaction"
)

// A Call is one that would reach the database.
type Call[S comparable] struct {
	Name      string
	Scope     S      // but for a Transaction
	Key, Path string // the row's key and the path in it, for a call about one bucket
}

// A Row is a row of the table, or the lack of one.
type Row[S comparable] struct {
	Scope      S
	Key, Value string
	Expires    uint32
	Present    bool
}

// A Database decides what calls find.
type Database[S comparable] interface {
	// Begin fails for a call that was not expected.
	Begin(Call[S]) (Session[S], error)
	// Rows returns an owner's rows as the calls so far have left them.
	Rows(S) []Row[S]
	// PassSQL lets the game's own statements through, until done is called.
	PassSQL() (done func())
}

// A Session is one call under way.
type Session[S comparable] interface {
	// Refusal is the error with which the call must fail, or nil. It then needs no End.
	Refusal() error
	// Row returns a row as the call finds it.
	Row(scope S, key string) Row[S]
	// End ends a call that has changed these rows. Its error may be that the reply was lost.
	End(changed []Row[S], commits bool) error
}
