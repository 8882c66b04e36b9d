package databucket

import (
	"errors"
	"fmt"

	"github.com/databucket/databucket/internal/sqlconn"
)

// Errors name their operation, scope and key, and wrap one of these or the
// driver's own. Test for them with [errors.Is].
var (
	// ErrInvalidScope reports the zero Scope, an owner id of 0, or a scope
	// that the operation does not take.
	ErrInvalidScope = errors.New("invalid scope")
	// ErrInvalidKey reports a key that is empty, too long, nested too deep, or
	// not text that the table can hold.
	ErrInvalidKey = errors.New("invalid key")
	// ErrInvalidValue reports a value that is too long or not text that the
	// table can hold, an increment that overflows, or text that is not of a
	// [Key]'s type.
	ErrInvalidValue = errors.New("invalid value")
	// ErrInvalidExpiry reports an expiry that cannot be parsed, lies outside
	// 1970 to 2106, came with a nested key, or has passed and was given to
	// [Store.Once] or [Store.SetIfAbsent].
	ErrInvalidExpiry = errors.New("invalid expiry")
	// ErrNotInteger reports an increment of text that is no 64-bit integer.
	ErrNotInteger = errors.New("not an integer")
	// ErrPathConflict reports a nested write that would destroy a plain value,
	// an array or an object.
	ErrPathConflict = errors.New("path conflict")
	// ErrUnknownOutcome reports a write that was sent but not confirmed. It
	// may have committed, or may yet, even seconds later. A write that fails
	// with any other error changed nothing.
	ErrUnknownOutcome = sqlconn.ErrUnknownOutcome
	// ErrNotOwner reports a write to an owner that another store has acquired
	// since this one did, or with [WithStrictHolds] to one that this store has not
	// acquired. It changed nothing.
	ErrNotOwner = errors.New("another zone has acquired the owner")
	// ErrNotCached reports a read with [CachedOnly] that the cache cannot answer.
	ErrNotCached = errors.New("not cached")
	// ErrSchema reports a table that is missing, or is not the current one.
	ErrSchema = errors.New("unusable data_buckets table")
	// ErrClosed reports the use of a closed Store or Queue, or of a finished Tx.
	ErrClosed = errors.New("closed")
	// ErrQueueFull reports a write that a [Queue] has no room for. It was not queued.
	ErrQueueFull = errors.New("the queue is full")
)

var errStoreClosed = fmt.Errorf("the store is %w", ErrClosed)

// opError names the operation that failed. It returns nil for nil.
func opError(op string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("databucket: %s: %w", op, err)
}

// keyError names the operation and the bucket that failed. It returns nil for nil.
func keyError(op string, scope Scope, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("databucket: %s %s %s: %w", op, scope, quote(key), err)
}

// quote makes users' text safe and short enough for an error message.
func quote(text string) string {
	if len(text) > 120 {
		return fmt.Sprintf("%.110q...", text)
	}
	return fmt.Sprintf("%q", text)
}
