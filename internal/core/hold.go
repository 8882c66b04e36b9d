package core

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
)

// A Hold is a store's right to write to an owner. It is good for as long as the
// database has this token for that owner.
type Hold struct {
	Scope ScopeID
	Token uint64

	lost atomic.Bool
	life context.Context
	end  context.CancelCauseFunc
}

// NewHold returns a hold that is good.
func NewHold(scope ScopeID, token uint64) *Hold {
	h := &Hold{Scope: scope, Token: token}
	h.life, h.end = context.WithCancelCause(context.Background())
	return h
}

// Life ends when the store has lost the hold, or has let the owner go. Writes that
// began earlier stay bound to the token, and may still commit.
func (h *Hold) Life() context.Context { return h.life }

// End ends Life.
func (h *Hold) End(cause error) { h.end(cause) }

// Lost reports whether the store has found another token in the database.
func (h *Hold) Lost() bool { return h.lost.Load() }

// Lose records that, and reports whether it is news.
func (h *Hold) Lose() bool {
	news := !h.lost.Swap(true)
	h.end(LostHoldError{h})
	return news
}

// A LostHoldError is ErrNotOwner, and says which hold was lost.
type LostHoldError struct{ Hold *Hold }

func (e LostHoldError) Error() string {
	text := "another zone has acquired " + e.Hold.Scope.String()
	if e.Hold.Scope.Instance != 0 {
		text += ", or the instance has been deleted"
	}
	return text
}

func (e LostHoldError) Unwrap() error { return ErrNotOwner }

// NotOwner returns ErrNotOwner with a text of its own.
func NotOwner(text string) error { return Mark(errors.New(text), ErrNotOwner) }

// KnownLost returns the error for a hold that the store has already found lost.
func KnownLost(holds []*Hold) error {
	for _, h := range holds {
		if h.Lost() {
			return LostHoldError{h}
		}
	}
	return nil
}

// Tokens numbers one store's holds. They count up from a random start, so the
// store can tell its own tokens from all others, and which is newer.
type Tokens struct {
	start  uint64
	issued atomic.Uint64
}

// NewTokens relies on the runtime, which seeds its generator from the system's.
func NewTokens() *Tokens { return &Tokens{start: rand.Uint64() >> 2} }

// Next returns a token that is larger than all earlier ones.
func (t *Tokens) Next() uint64 { return t.start + t.issued.Add(1) }

// IsOwn reports whether Next has returned a token.
func (t *Tokens) IsOwn(token uint64) bool {
	return t.start < token && token <= t.start+t.issued.Load()
}
