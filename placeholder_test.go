package databucket_test

import (
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func (z zone) readInTransaction(scope databucket.Scope, key string) {
	z.t.Helper()
	must(z.t, z.Transact(z.t.Context(), func(tx *databucket.Tx) error { return errOf2(tx.Get(scope, key)) }))
}

func TestAPlaceholderThatIsNotASCIILeavesMissesFree(t *testing.T) {
	z := newZone(t)
	z.load(alice)
	z.readInTransaction(alice, "王")
	z.readInTransaction(alice, "José")
	for _, next := range []func(){func() {}, z.refresh, func() { z.load(alice) }} {
		next()
		z.wantAt(0, alice, "gold", none, databucket.CachedOnly())
		z.wantAt(0, alice, "Jose", none, databucket.CachedOnly())
	}
	z.claim(alice, "Jose", "1", true)
	z.refresh()
	z.want(alice, "Jose", "1")
	z.want(alice, "José", "1")
}

// Some fake clocks start there.
func TestNoPlaceholderStaysUnderAClockAtTheStartOf1970(t *testing.T) {
	for _, now := range []time.Time{{}, time.Unix(0, 0), time.Unix(1, 0)} {
		z := newZone(t, databucket.WithClock(func() time.Time { return now }))
		z.load(alice)
		for _, scope := range []databucket.Scope{global, alice} {
			z.readInTransaction(scope, "flag")
			z.want(scope, "flag", none)
			is(t, errOf(z.Once(t.Context(), scope, "receipt", func(*databucket.Tx) error { return errBroken })), errBroken)
			ran, err := z.Once(t.Context(), scope, "receipt", pay)
			must(t, err)
			testkit.Equal(t, "ran", ran, true)
		}
	}
}
