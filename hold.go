package databucket

import (
	"math/rand/v2"
	"sync/atomic"
)

// A hold is a store's right to write to an owner. It lasts for as long as the
// database has this token for that owner.
type hold struct {
	scope Scope
	token uint64
	lost  atomic.Bool // the store has found another token there

	// These are guarded by cache.mu.
	acquires int   // those that gave this hold, and have not failed
	replaced *hold // what the store had before, until one of them succeeds
}

// A tokenSource numbers one store's holds. They count up from a random start,
// so the store can tell its own tokens from all others, and which is newer.
type tokenSource struct {
	start  uint64
	issued atomic.Uint64
}

// randomStart relies on the runtime, which seeds this generator from the system's.
func randomStart() uint64 { return rand.Uint64() >> 2 }

func (t *tokenSource) next() uint64 { return t.start + t.issued.Add(1) }

func (t *tokenSource) isOwn(token uint64) bool {
	return t.start < token && token <= t.start+t.issued.Load()
}

// A lostHoldError is [ErrNotOwner], and says which hold was lost.
type lostHoldError struct{ hold *hold }

func (e lostHoldError) Error() string { return "another zone has acquired " + e.hold.scope.String() }

func (e lostHoldError) Unwrap() error { return ErrNotOwner }

// A notHeldError is [ErrNotOwner] for an owner on which the store has no hold.
type notHeldError struct{ scope Scope }

func (e notHeldError) Error() string { return "this zone has not acquired " + e.scope.String() }

func (e notHeldError) Unwrap() error { return ErrNotOwner }

// knownLost returns the error for a hold that the store has already found lost.
func knownLost(holds []*hold) error {
	for _, h := range holds {
		if h.lost.Load() {
			return lostHoldError{h}
		}
	}
	return nil
}

// requireHeld fails unless holds, which are those on scope, exist and may still be good.
func requireHeld(scope Scope, holds []*hold) error {
	if len(holds) == 0 {
		return notHeldError{scope}
	}
	return knownLost(holds)
}

// needsHold reports whether [WithStrictHolds] covers a scope.
func (s *settings) needsHold(scope Scope) bool {
	return s.strictHolds && (scope.kind == KindClient || scope.kind == KindBot)
}

// checkWritable refuses a write to scope that the database would refuse, or
// that [WithStrictHolds] forbids.
func (s *settings) checkWritable(scope Scope, holds []*hold) error {
	if s.needsHold(scope) {
		return requireHeld(scope, holds)
	}
	return knownLost(holds)
}
