package databucket

import (
	"fmt"

	"github.com/databucket/databucket/internal/core"
)

// Errors name their operation, scope and key, and wrap one of these or the
// driver's own. Test for them with [errors.Is].
var (
	// ErrInvalidScope reports the zero Scope, an owner id of 0, or a scope
	// that the operation does not take.
	ErrInvalidScope = core.ErrInvalidScope
	// ErrInvalidKey reports a key that is empty, too long, nested too deep, or not
	// text that the table can store. It also reports a nested key where a call needs
	// a whole row, and a receipt of [Store.Once] that is another bucket.
	ErrInvalidKey = core.ErrInvalidKey
	// ErrInvalidValue reports a value that is too long or not text that the
	// table can store, an increment that overflows, or text that is not of a
	// [Key]'s type.
	ErrInvalidValue = core.ErrInvalidValue
	// ErrInvalidExpiry reports an expiry that cannot be parsed, lies outside
	// 1970 to 2106, or came with a nested key. It also reports a claim or a receipt
	// that would not last: see [Store.SetIfAbsent] and [Store.Once].
	ErrInvalidExpiry = core.ErrInvalidExpiry
	// ErrNotInteger reports an increment of text that is no 64-bit integer.
	ErrNotInteger = core.ErrNotInteger
	// ErrPathConflict reports a nested write that would destroy a plain value,
	// an array or an object.
	ErrPathConflict = core.ErrPathConflict
	// ErrUnknownOutcome reports a write that was sent but not confirmed. It
	// may have committed, or may yet, even seconds later. A write that fails
	// with any other error changed nothing.
	ErrUnknownOutcome = core.ErrUnknownOutcome
	// ErrNotOwner reports a write to an owner that this store does not hold, or by a
	// [Session] that has ended: see [Store.Acquire]. It changed nothing.
	ErrNotOwner = core.ErrNotOwner
	// ErrNotCached reports a read with [CachedOnly] that the cache cannot answer.
	ErrNotCached = core.ErrNotCached
	// ErrSchema reports a table that is missing, or is not the current one.
	ErrSchema = core.ErrSchema
	// ErrClosed reports the use of a closed Store or Queue, or of a finished Tx.
	ErrClosed = core.ErrClosed
	// ErrQueueFull reports a write that a [Queue] has no room for. It was not queued.
	ErrQueueFull = core.ErrQueueFull
)

// opError names the operation that failed. It returns nil for nil.
func opError(op string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("databucket: %s: %w", op, err)
}

// keyError names the operation and the bucket that failed. It returns nil for nil.
func keyError(op string, scope Scope, key string, err error) error {
	return core.KeyError(op, scope.of, key, err)
}
