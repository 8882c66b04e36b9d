package multistate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/databucket/databucket"
)

// A backlog remembers for which rows scripts have queued writes. A store's writes and
// transactions come after those by themselves, but its reads do not. So a read asks here
// first, and waits only if its own row is concerned.
//
// It does not hear of commits. It keeps a row until a wait has covered it.
type backlog struct {
	store  *databucket.Store
	queue  *databucket.Queue
	shards [32]backlogShard // so that maps seldom share a lock

	rows    atomic.Int64
	tidying atomic.Bool
	kept    atomic.Int64 // rows that the last tidying left
}

type backlogShard struct {
	mu     sync.Mutex
	writes uint64
	owners map[databucket.Scope]map[row]uint64 // the number of each row's last write
}

// A row is the same for all keys that a table may take for one row's.
type row string

// anyRow stands for a key that only the table can compare with others.
const anyRow row = ""

func rowOf(key string) row {
	name, _, _ := strings.Cut(key, ".")
	if strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' }) {
		return anyRow
	}
	return row(strings.ToLower(strings.TrimRight(name, " ")))
}

// A selection is the rows that a read depends on.
type selection struct {
	row      row
	isPrefix bool
}

func theKey(key string) selection      { return selection{row: rowOf(key)} }
func keysFrom(prefix string) selection { return selection{row: rowOf(prefix), isPrefix: true} }

func (s selection) meets(rows map[row]uint64) bool {
	if rows[s.row] != 0 || rows[anyRow] != 0 {
		return true
	}
	if s.isPrefix || s.row == anyRow {
		for r := range rows {
			if strings.HasPrefix(string(r), string(s.row)) {
				return true
			}
		}
	}
	return false
}

func (b *backlog) lockShard(scope databucket.Scope) *backlogShard {
	shard := &b.shards[scope.ID()%uint64(len(b.shards))]
	shard.mu.Lock()
	return shard
}

// tidyAfter is how many new rows it takes to start a wait for all, which frees their memory.
const tidyAfter = 10_000

// note follows each write that the queue has accepted.
func (b *backlog) note(scope databucket.Scope, key string) {
	shard := b.lockShard(scope)
	defer shard.mu.Unlock()
	if shard.owners == nil {
		shard.owners = map[databucket.Scope]map[row]uint64{}
	}
	rows := shard.owners[scope]
	if rows == nil {
		rows = map[row]uint64{}
		shard.owners[scope] = rows
	}
	before := len(rows)
	shard.writes++
	rows[rowOf(key)] = shard.writes
	if len(rows) > before && b.rows.Add(1) >= b.kept.Load()+tidyAfter && b.tidying.CompareAndSwap(false, true) {
		go b.tidy()
	}
}

func (b *backlog) tidy() {
	_ = b.await(context.Background(), b.ownersOf(keysFrom(""))...) // after a failure the rows stay
	b.kept.Store(b.rows.Load())
	b.tidying.Store(false)
}

func (b *backlog) has(scope databucket.Scope, s selection) bool {
	if b.rows.Load() == 0 {
		return false
	}
	shard := b.lockShard(scope)
	defer shard.mu.Unlock()
	return s.meets(shard.owners[scope])
}

func (b *backlog) ownersOf(s selection) (scopes []databucket.Scope) {
	for i := range b.shards {
		shard := &b.shards[i]
		shard.mu.Lock()
		for scope, rows := range shard.owners {
			if s.meets(rows) {
				scopes = append(scopes, scope)
			}
		}
		shard.mu.Unlock()
	}
	return scopes
}

// await returns once all that is queued for some owners has committed or been dropped.
func (b *backlog) await(ctx context.Context, scopes ...databucket.Scope) error {
	marks := map[databucket.Scope]uint64{}
	for _, scope := range scopes {
		shard := b.lockShard(scope)
		if shard.owners[scope] != nil {
			marks[scope] = shard.writes
		}
		shard.mu.Unlock()
	}
	if len(marks) == 0 {
		return nil
	}
	// This Flush sends their writes and does not wait. It is nil if there are none.
	if noted := slices.Collect(maps.Keys(marks)); b.queue.Flush(givenUp, noted...) != nil {
		if err := b.comeAfter(ctx, noted); err != nil {
			return err
		}
	}
	for scope, mark := range marks {
		b.forget(scope, mark)
	}
	return nil
}

var errOnlyWaiting = errors.New("the transaction was only a wait")

// comeAfter is a transaction that comes to each owner, and so after its queued writes,
// and then rolls back. Queue.Flush would not do: it ignores the store's timeout, and it
// would fail this caller for another's dropped write.
func (b *backlog) comeAfter(ctx context.Context, scopes []databucket.Scope) error {
	err := b.store.Transact(ctx, func(tx *databucket.Tx) error {
		for _, scope := range scopes {
			if err := tx.Set(scope, "never committed", "", databucket.Unheld()); err != nil {
				return err
			}
		}
		return errOnlyWaiting
	})
	if errors.Is(err, errOnlyWaiting) {
		return nil
	}
	return err
}

func (b *backlog) forget(scope databucket.Scope, mark uint64) {
	shard := b.lockShard(scope)
	defer shard.mu.Unlock()
	rows := shard.owners[scope]
	before := len(rows)
	maps.DeleteFunc(rows, func(_ row, last uint64) bool { return last <= mark })
	b.rows.Add(int64(len(rows) - before))
	if len(rows) == 0 {
		delete(shard.owners, scope)
	}
}
