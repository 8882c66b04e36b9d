package databucket

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// A Bucket is one stored value.
type Bucket struct {
	Scope      Scope
	Key, Value string
	Expires    time.Time // zero: never
}

// A row is what is known of one row: the word that the cache and the
// repository have in common. The zero row is unknown.
type row struct {
	value   string
	expires uint32
	state   rowState
}

type rowState uint8

const (
	unknown rowState = iota
	absent
	present // though perhaps expired
)

// live is the one definition of expiry in Go; liveSQL is its twin.
func (r row) live(now int64) bool {
	return r.state == present && (r.expires == 0 || now <= int64(r.expires))
}

// A keyedRow is a row with its key.
type keyedRow struct {
	key string
	row row
}

// A hold is what one Acquire gave a store: the right to write to an owner for
// as long as the database has this token for it.
type hold struct {
	scope Scope
	token uint64
	lost  atomic.Bool
}

// newHolds returns the holds for one Acquire, which share a token.
func newHolds(scopes []Scope) []*hold {
	token := rand.Uint64() >> 1 // the runtime seeds this generator from the system's
	holds := make([]*hold, len(scopes))
	for i, scope := range scopes {
		holds[i] = &hold{scope: scope, token: token}
	}
	return holds
}

// A lostHoldError is [ErrNotOwner], and says which hold was lost.
type lostHoldError struct{ hold *hold }

func (e lostHoldError) Error() string { return "another zone has acquired " + e.hold.scope.String() }

func (e lostHoldError) Unwrap() error { return ErrNotOwner }

// knownLost returns the error for a hold that an earlier write found lost.
func knownLost(holds []*hold) error {
	for _, h := range holds {
		if h.lost.Load() {
			return lostHoldError{h}
		}
	}
	return nil
}
