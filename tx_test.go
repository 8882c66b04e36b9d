package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestTransactCommitsTogether(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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
		for _, key := range []string{"k", "b", "c"} {
			_, _ = tx.Incr(alice, key, 1)
		}
		return nil
	}), "invalid connection")

	z.wantAt(0, alice, "k", "1")
	z.wantAt(0, alice, "new", none)
	z.set(alice, "after", "3") // on the pool's one connection, which must be out of the transaction
	testkit.Equal(t, "table", z.table(), "after|3\nk|1")
}

func TestTransactRunsAgainAfterADeadlock(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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

func TestTransactReportsBothErrors(t *testing.T) {
	t.Parallel()
	z, own := newZone(t), errors.New("no sword")
	z.sql.Do("RENAME TABLE data_buckets TO elsewhere")
	err := z.Transact(t.Context(), func(tx *databucket.Tx) error {
		_, _ = tx.Incr(alice, "k", 1)
		return own
	})
	is(t, err, own)
	is(t, err, databucket.ErrSchema)
}

func (z zone) withInventory() zone {
	z.sql.Do("CREATE TABLE inventory (id int PRIMARY KEY, item varchar(20)) ENGINE = InnoDB")
	return z
}

func (z zone) inventory() string { return z.sql.Text("SELECT * FROM inventory ORDER BY id") }

func TestTheGamesOwnSQLSharesTheTransaction(t *testing.T) {
	t.Parallel()
	z, refused := newZone(t).withInventory(), errors.New("refused")
	grant := func(tx *databucket.Tx, id int) error {
		_, err := tx.Exec("INSERT INTO inventory VALUES (?, ?)", id, "it's a sword")
		return err
	}
	is(t, z.Transact(t.Context(), func(tx *databucket.Tx) error {
		return errors.Join(grant(tx, 1), tx.Set(alice, "flag", "1"), refused)
	}), refused)
	testkit.Equal(t, "after a rollback", z.inventory()+z.table(), "")

	var items []struct{ Item string }
	must(t, z.Transact(t.Context(), func(tx *databucket.Tx) error {
		return errors.Join(grant(tx, 1), tx.Select(&items, "SELECT item FROM inventory WHERE id = ?", 1))
	}))
	testkit.Equal(t, "with no bucket written", z.inventory()+" "+items[0].Item, "1|it's a sword it's a sword")

	for name, fail := range map[string]func(*databucket.Tx) error{
		"Duplicate": func(tx *databucket.Tx) error { return grant(tx, 1) },
		"nowhere":   func(tx *databucket.Tx) error { return tx.Select(&items, "SELECT * FROM nowhere") },
		"pointer":   func(tx *databucket.Tx) error { return tx.Select(items, "SELECT 1") },
	} {
		err := z.Transact(t.Context(), func(tx *databucket.Tx) error {
			_, _, _ = grant(tx, 2), fail(tx), tx.Set(alice, "flag", "1")
			return nil
		})
		testkit.Fails(t, err, name)
		testkit.Equal(t, "blamed on our table", errors.Is(err, databucket.ErrSchema), false)
		testkit.Equal(t, "after a swallowed error", z.inventory()+z.table(), "1|it's a sword")
	}
}

func TestADeadlockInTheGamesSQLRunsAgain(t *testing.T) {
	t.Parallel()
	z := newZone(t).withInventory()
	z.sql.Do("INSERT INTO inventory VALUES (0, ''), (1, '')")
	var holding sync.WaitGroup
	holding.Add(2)
	z.together(2, func(i int, _ *databucket.Store) error {
		meet := sync.OnceFunc(func() { holding.Done(); holding.Wait() })
		return z.Transact(t.Context(), func(tx *databucket.Tx) error {
			for _, id := range []int{i, 1 - i} {
				_, _ = tx.Exec("UPDATE inventory SET item = CONCAT(item, 'x') WHERE id = ?", id) // swallowed
				meet()
			}
			return nil
		})
	})
	testkit.Equal(t, "inventory", z.inventory(), "0|xx\n1|xx")
	testkit.Equal(t, "retried", z.Stats().Retries > 0, true)
}

// nextID is the id that a new row gets.
func (z zone) nextID() int {
	z.t.Helper()
	z.sql.Do("INSERT INTO data_buckets (`key`, value) VALUES (UUID(), '')")
	id, err := strconv.Atoi(z.sql.Text("SELECT MAX(id) FROM data_buckets"))
	must(z.t, err)
	z.sql.Do("DELETE FROM data_buckets WHERE id = ?", id)
	return id + 1
}

func readAbsent(z zone, scope databucket.Scope, meanwhile func()) {
	z.t.Helper()
	must(z.t, z.Transact(z.t.Context(), func(tx *databucket.Tx) error {
		value, ok, err := tx.Get(scope, "flag")
		testkit.Equal(z.t, "flag", orNone(value, ok), none)
		meanwhile()
		return errors.Join(err, errOf(tx.Incr(global, "n", 1)))
	}))
}

// If the transaction's lock covered a neighbour's place in the index, this test would not end.
func TestAnAbsentKeyBlocksNoOtherOwner(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	other := openZone(t, z.sql.DSN)
	z.load(databucket.Client(50))
	for i := range uint64(5) {
		readAbsent(z, databucket.Client(50), func() {
			other.set(databucket.Client(45+i), "flag", "1")
			other.set(databucket.Client(55-i), "flag", "1")
		})
	}
}

// If a deletion scanned the table, it would wait for Bob's row, and this test would not end.
func TestDeletingMostOfATableWaitsForNoOtherOwner(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(bob, "locked", "1")
	z.session("START TRANSACTION", "SELECT id FROM data_buckets WHERE id = 1 FOR UPDATE")
	for _, remove := range []func() error{
		func() error { return z.Replace(t.Context(), alice, nil) },
		func() error { return errOf(z.DeletePrefix(t.Context(), alice, "")) },
	} {
		must(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "b": "1"}))
		z.sql.Text("ANALYZE TABLE data_buckets")
		must(t, remove())
		testkit.Equal(t, "table", z.table(), "locked|1")
	}
}

// Each way to create a row must wait for a transaction that has found it absent.
func TestAnAbsentKeyStaysAbsentUntilTheCommit(t *testing.T) {
	t.Parallel()
	z, ctx := newZone(t), t.Context()
	other := openZone(t, z.sql.DSN)
	const insert, slot = "INSERT INTO data_buckets", "(SELECT -1 AS n"
	for _, scope := range []databucket.Scope{global, alice} {
		for name, c := range map[string]struct {
			statement string
			create    func() error
		}{
			"Set":              {insert, func() error { return other.Set(ctx, scope, "FLAG", "1") }},
			"Incr":             {insert, func() error { return errOf(other.Incr(ctx, scope, "flag", 1)) }},
			"SetIfAbsent":      {insert, func() error { return errOf(other.SetIfAbsent(ctx, scope, "flag", "1")) }},
			"another spelling": {insert, func() error { return other.Set(ctx, scope, "flág", "1") }},
			"SetMany":          {slot, func() error { return other.SetMany(ctx, scope, map[string]string{"flag": "1"}) }},
		} {
			var created <-chan error
			readAbsent(z, scope, func() {
				created = z.startBlocked(c.statement, c.create)
				testkit.Equal(t, "rows during "+name, z.sql.Text("SELECT COUNT(*) FROM data_buckets WHERE `key` = 'flag'"), "0")
			})
			must(t, testkit.Receive(t, name, created))
			z.del(scope, "flag", true)
		}
	}
}

// One statement locks the slot and then reads the row. If it read first, it would miss
// the row that the transaction before it creates.
func TestATransactionSeesWhatTheOneItWaitedForCreated(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	borrowed, err := databucket.New(testkit.Connect(t, testkit.WithParams(z.sql.DSN, "interpolateParams=true")).DB)
	must(t, err)
	defer borrowed.Close()
	for i, second := range []*databucket.Store{z.fork().Store, borrowed} {
		key, seen := fmt.Sprint("k", i), ""
		var done <-chan error
		must(t, z.Transact(t.Context(), func(tx *databucket.Tx) error {
			must(t, errOf2(tx.Get(alice, key)))
			done = z.startBlocked("(SELECT -1 AS n", func() error {
				return second.Transact(t.Context(), func(tx *databucket.Tx) (err error) {
					seen, _, err = tx.Get(alice, key)
					return err
				})
			})
			return tx.Set(alice, key, "first")
		}))
		must(t, testkit.Receive(t, "the second", done))
		testkit.Equal(t, "what the second saw", seen, "first")
	}
}

func TestWithoutTheLockTablePlainWritesWork(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.sql.Do("DROP TABLE databucket_locks")
	z.set(alice, "gold", "1")
	z.claim(global, "first", "me", true)
	must(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "b": "1"}))
	q := z.newQueue()
	q.incr(alice, "kills", 1)
	q.flush()
	must(t, z.Transact(t.Context(), pay))
	is(t, errOf(z.Once(t.Context(), alice, "receipt", pay)), databucket.ErrSchema, "databucket_locks", "migrate")
	testkit.Equal(t, "table", z.table(), "a|1\nb|1\nfirst|me\ngold|11\nkills|1")
}

func TestTxReadsSeeItsOwnWrites(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(1))
	must(t, z.SetMany(t.Context(), alice, map[string]string{"mail_a": "1", "mail_c": "3", "kills": "5"}))
	z.set(bob, "kills", "7")
	refused := errors.New("changed my mind")
	is(t, z.Transact(t.Context(), func(tx *databucket.Tx) error {
		must(t, errors.Join(tx.Set(alice, "mail_b", "2", databucket.TTL(time.Minute)), errOf(tx.Delete(alice, "mail_c")), errOf(tx.Incr(alice, "kills", 5))))
		b, ok, err := tx.Lookup(alice, "mail_b")
		testkit.Equal(t, "Lookup", fmt.Sprint(b.Expires.Unix()-testkit.Epoch, ok, err), "60 true <nil>")
		mail, err := collect(tx.List(alice, "mail_"))
		must(t, err)
		testkit.Equal(t, "List", mail, "client:42 mail_a=1, client:42 mail_b=2")
		top, err := tx.Top(databucket.KindClient, "kills", 1)
		must(t, err)
		testkit.Equal(t, "Top", top[0].Scope.String()+" "+top[0].Value, "client:42 10")
		place, _, err := tx.Rank(bob, "kills")
		testkit.Equal(t, "Rank", fmt.Sprint(place, err), "2 <nil>")
		return refused
	}), refused)
	testkit.Equal(t, "table", z.table(), "kills|5\nkills|7\nmail_a|1\nmail_c|3")
}

func TestACrowdThatLocksInBothOrdersRunsAtMostTwiceEach(t *testing.T) {
	t.Parallel()
	const callers = 40
	z := newZone(t, databucket.WithMaxConns(callers/2))
	z.set(global, "n", "0")
	z.together(callers, func(i int, s *databucket.Store) error {
		runs := 0
		return s.Transact(t.Context(), func(tx *databucket.Tx) error {
			if runs++; runs > 2 {
				return errors.New("a third run")
			}
			steps := [...]func() error{
				func() error { return errOf2(tx.Get(global, "absent")) },
				func() error { return errOf(tx.Incr(global, "n", 1)) },
			}
			return errors.Join(steps[i%2](), steps[1-i%2]())
		})
	})
	z.want(global, "n", "40")
}
