package databucket_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestTransactCommitsTogether(t *testing.T) {
	z := newZone(t)
	z.set(alice, "sword", "sharp")
	z.load(alice, bob)
	var escaped *databucket.Tx
	must(t, z.Transact(t.Context(), func(tx *databucket.Tx) error {
		escaped = tx
		sword, _, err := tx.Get(alice, "sword")
		must(t, errors.Join(err, errOf(tx.Delete(alice, "sword")), tx.Set(bob, "sword", sword), errOf2(tx.Get(global, "only read"))))
		must(t, errors.Join(tx.Set(global, "café", "1"), errOf(tx.Incr(global, "CAFE", 1)), tx.Set(global, "a.b", "x", databucket.Literal())))
		value, ok, err := tx.Get(alice, "SWORD")
		testkit.Equal(t, "its own deletion", orNone(value, ok), none)
		z.wantAt(0, alice, "sword", "sharp")
		z.wantAt(0, bob, "sword", none)
		testkit.Equal(t, "table meanwhile", z.table(), "sword|sharp")
		return err
	}))
	z.wantAt(0, alice, "sword", none)
	z.wantAt(0, bob, "sword", "sharp")
	testkit.Equal(t, "table", z.table(), "a.b|x\ncafé|2\nsword|sharp")
	is(t, escaped.Set(bob, "sword", "late"), databucket.ErrClosed)
}

func TestTransactRollsBack(t *testing.T) {
	z := newZone(t, databucket.WithMaxConns(1))
	z.set(alice, "k", "1")
	z.load(alice)
	run := func(ctx context.Context, end func() error) error {
		return z.Transact(ctx, func(tx *databucket.Tx) error {
			must(t, errors.Join(tx.Set(alice, "k", "2"), tx.Set(alice, "new", "2"), errOf2(tx.Get(global, "absent"))))
			return end()
		})
	}
	testkit.Equal(t, "fn's own error", run(t.Context(), func() error { return errBroken }), errBroken)
	func() {
		defer func() { testkit.Equal(t, "panic", recover() == "boom", true) }()
		_ = run(t.Context(), func() error { panic("boom") })
	}()
	ctx, cancel := context.WithCancel(t.Context())
	err := run(ctx, func() error { cancel(); return nil })
	is(t, err, context.Canceled)
	testkit.Equal(t, "unknown outcome", errors.Is(err, databucket.ErrUnknownOutcome), false)

	// A function that ignores a failure must not commit the rest.
	z.tap.LoseReply("FOR UPDATE", 1)
	testkit.Fails(t, z.Transact(t.Context(), func(tx *databucket.Tx) error {
		_, _, _ = tx.Set(alice, "k", "2"), tx.Set(alice, "b", "2"), tx.Set(alice, "c", "2")
		return nil
	}), "invalid connection")

	z.wantAt(0, alice, "k", "1")
	z.wantAt(0, alice, "new", none)
	z.set(alice, "after", "3") // on the pool's one connection, which must be out of the transaction
	testkit.Equal(t, "table", z.table(), "after|3\nk|1")
}

func TestTransactRunsAgainAfterADeadlock(t *testing.T) {
	z := newZone(t)
	var runs atomic.Int32
	keys, locked := []string{"a", "b"}, []chan struct{}{make(chan struct{}), make(chan struct{})}
	z.together(2, func(i int, s *databucket.Store) error {
		if i == 1 {
			<-locked[0] // MariaDB's lock on b takes the gap before it, where a has yet to go
		}
		meet := sync.OnceFunc(func() {
			close(locked[i])
			<-locked[1-i]
		})
		return s.Transact(t.Context(), func(tx *databucket.Tx) error {
			runs.Add(1)
			_, _ = tx.Incr(global, keys[i], 1) // ignored on purpose
			meet()
			_, _ = tx.Incr(global, keys[1-i], 1)
			return nil
		})
	})
	testkit.Equal(t, "table", z.table(), "a|2\nb|2")
	testkit.Equal(t, "it ran again", runs.Load() > 2, true)
}

// Each writes its own key only if the other's is absent. Without locks on
// absent keys, both would.
func TestTransactHasNoWriteSkew(t *testing.T) {
	z := newZone(t)
	for round := range 50 {
		scope := databucket.NPC(uint32(round + 1))
		z.together(2, func(i int, s *databucket.Store) error {
			return s.Transact(t.Context(), func(tx *databucket.Tx) error {
				if _, taken, err := tx.Get(scope, strconv.Itoa(1-i)); taken || err != nil {
					return err
				}
				return tx.Set(scope, strconv.Itoa(i), "mine")
			})
		})
	}
	testkit.Equal(t, "rows and scopes", z.sql.Text("SELECT COUNT(*), COUNT(DISTINCT npc_id) FROM data_buckets"), "50|50")
}
