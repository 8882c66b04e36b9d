package core

import (
	"errors"
	"fmt"

	"github.com/databucket/databucket/internal/sqlconn"
)

// The root package exports these, and says what each means.
var (
	ErrInvalidScope   = errors.New("invalid scope")
	ErrInvalidKey     = errors.New("invalid key")
	ErrInvalidValue   = errors.New("invalid value")
	ErrInvalidExpiry  = errors.New("invalid expiry")
	ErrNotInteger     = errors.New("not an integer")
	ErrPathConflict   = errors.New("path conflict")
	ErrUnknownOutcome = sqlconn.ErrUnknownOutcome
	ErrNotOwner       = errors.New("another zone has acquired the owner")
	ErrNotCached      = errors.New("not cached")
	ErrSchema         = errors.New("unusable data_buckets table")
	ErrClosed         = errors.New("closed")
	ErrQueueFull      = errors.New("the queue is full")
)

// ErrStoreClosed is ErrClosed from a store.
var ErrStoreClosed = fmt.Errorf("the store is %w", ErrClosed)

// ErrAgain ends a run of a transaction that has come to an owner with queued writes.
var ErrAgain = errors.New("the owner's queued writes must commit first, and then the transaction runs again")

// Mark returns an error that has err's text, and that also matches kind.
func Mark(err, kind error) error { return marked{err, kind} }

type marked struct{ cause, kind error }

func (e marked) Error() string { return e.cause.Error() }

func (e marked) Unwrap() []error { return []error{e.cause, e.kind} }

// KeyError names the operation and the bucket that failed. It returns nil for nil.
func KeyError(op string, scope ScopeID, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("databucket: %s %s %s: %w", op, scope, Quote(key), err)
}

// Quote makes users' text safe and short enough for an error message.
func Quote(text string) string {
	if len(text) > 120 {
		return fmt.Sprintf("%.110q...", text)
	}
	return fmt.Sprintf("%q", text)
}
