package sqltable

import (
	"cmp"
	"database/sql"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
)

func (t *tx) Lock(keys []core.RowKey, now int64) ([]*core.LockedRow, error) {
	found := t.lockStored(keys)
	var missing []core.RowKey
	for i, r := range found {
		if r == nil {
			missing = append(missing, keys[i])
		}
	}
	names := t.nameAbsent(missing)
	if err := t.Err(); err != nil {
		return nil, err
	}
	for i, r := range found {
		if r != nil {
			found[i] = remember(t, t.byID, r.ID, r, now)
		} else {
			name := t.table.Match.Canonical(cmp.Or(names[keys[i]], keys[i]))
			found[i] = remember(t, t.absent, name, &core.LockedRow{Key: keys[i], Before: core.NoRow}, now)
		}
	}
	return found, nil
}

// remember adds r to the transaction, unless known has that row already.
func remember[K comparable](t *tx, known map[K]*core.LockedRow, name K, r *core.LockedRow, now int64) *core.LockedRow {
	if known[name] == nil {
		r.Draft = core.NewDraft(r.Before, now)
		known[name], t.rows = r, append(t.rows, r)
	}
	return known[name]
}

func (t *tx) KeepAbsent() error {
	if !t.hasSlots {
		return t.Fail(errNoSlots)
	}
	return t.Err()
}

// lockStored returns each key's row, or nil. Like the other steps here, it leaves
// its failure in the transaction.
func (t *tx) lockStored(keys []core.RowKey) []*core.LockedRow {
	if t.mode == forCaller {
		return t.lockForCaller(keys)
	}
	lock := forUpdateNow
	if t.mode.waits() {
		lock = forUpdate
	}
	if t.table.Server.ReadCommitted {
		return t.selectRows(keys, nil, lock)
	}
	// Here FOR UPDATE on an absent row would lock its gap, and a batch has no need to.
	found := t.selectRows(keys, nil, "")
	var places []int
	for i, r := range found {
		if r != nil {
			places = append(places, i)
		}
	}
	for n, r := range t.selectRows(core.Pick(keys, places), nil, lock) {
		found[places[n]] = r
	}
	return found
}

// lockForCaller takes the keys' slots too.
//
// A first run does not wait for a slot that is below one that it has. If that is busy it
// starts again, and the next run takes its slots in their own order. Waiting would do for
// two callers, of whom one loses a deadlock. In a crowd, the whole line for one slot loses
// it in turn, before each commit.
func (t *tx) lockForCaller(keys []core.RowKey) []*core.LockedRow {
	slots, lock := t.newSlots(keys...), forUpdate
	if len(slots) > globalSlots {
		t.lockSlots(slots)
		slots = nil
	}
	if t.firstRun && t.Err() == nil && len(slots) > 0 && slots[0] < t.highestSlot {
		lock = forUpdateNow
	}
	found := t.selectRows(keys, slots, lock)
	if lock == forUpdateNow && isBusy(t.Err()) {
		t.conn.Restart()
	}
	if len(slots) > 1 && slices.Contains(found, nil) {
		found = t.selectRows(keys, nil, forUpdate)
	}
	return found
}

// newSlots returns the slots of some keys that the transaction does not have yet.
func (t *tx) newSlots(keys ...core.RowKey) []uint64 {
	if !t.hasSlots {
		return nil
	}
	return slices.DeleteFunc(slotsOf(t.table.Match, keys...), func(slot uint64) bool { return t.slots[slot] })
}

func (t *tx) lockSlots(slots []uint64) {
	for part := range slices.Chunk(slots, maxRowsPerStatement) {
		if t.Err() == nil {
			found, err := sqlconn.Select[uint64](t.ctx, t.conn, "SELECT slot"+fromSlots(part)+forUpdate)
			t.noteSlots(part, len(found), err)
		}
	}
}

func (t *tx) noteSlots(slots []uint64, found int, err error) {
	t.foundNoSlots = sqlconn.MissingTable(err)
	if err == nil && found < len(slots) {
		_ = t.Fail(errLostSlots) // the transaction keeps it
	}
	for _, slot := range slots {
		t.slots[slot], t.highestSlot = true, max(t.highestSlot, slot)
	}
}

// selectRows reads keys, and locks slots in the same statement. A single slot is sure to
// be locked first: both servers read a row by its whole primary key before they go on to
// the next SELECT. With several, a key that was absent needs a second look.
func (t *tx) selectRows(keys []core.RowKey, slots []uint64, lock string) []*core.LockedRow {
	columns := "id, `key`, value, expires, FALSE"
	if c := t.table.Charsets; c.Bytewise() && c.Value != c.Conn {
		columns = "id, `key`, value, expires, NOT (CAST(CONVERT(value USING utf8mb4) AS BINARY) <=> CAST(CONVERT(CONVERT(value USING " +
			c.Conn + ") USING utf8mb4) AS BINARY))"
	}
	rows := make([]*core.LockedRow, 0, len(keys))
	for part := range t.table.keysThatFit(keys) {
		if t.Err() != nil {
			return make([]*core.LockedRow, len(keys))
		}
		var before []string
		if len(slots) > 0 {
			before = []string{"SELECT -1 AS n, COUNT(*), NULL, NULL, NULL, FALSE" + fromSlots(slots) + lock}
		}
		l := newLookup(part, t.table.Match)
		query, args := l.query(columns, lock, before...)
		found, err := sqlconn.Read(t.ctx, t.conn, func(q sqlconn.Reader) (map[int]*core.LockedRow, error) { return scanLockedRows(q, query, args) })
		if len(slots) > 0 {
			t.noteSlots(slots, int(cmp.Or(found[-1], new(core.LockedRow)).ID), err) // the count is in the place of an id
			slots = nil
		}
		for i, number := range l.numbers {
			r := found[number]
			if r != nil {
				r.Key.Scope = part[i].Scope
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func scanLockedRows(q sqlconn.Reader, query string, args []any) (map[int]*core.LockedRow, error) {
	found := map[int]*core.LockedRow{}
	return found, q.Each(func(rows *sql.Rows) error {
		var number int
		var key sql.NullString
		var s Stored
		r := new(core.LockedRow)
		err := rows.Scan(&number, &r.ID, &key, &s.Value, &s.Expires, &r.Lossy)
		r.Key.Key, r.Before, found[number] = key.String, s.Row(), r
		return err
	}, query, args...)
}

// nameAbsent maps absent keys to the first of the transaction's that is the same
// bucket. Only the server can tell that, unless both are ASCII.
func (t *tx) nameAbsent(missing []core.RowKey) map[core.RowKey]core.RowKey {
	if len(missing) == 0 {
		return nil
	}
	isOther := func(k core.RowKey) bool { return !t.table.Match.IsASCII(k.Key) }
	byScope := map[core.ScopeID][]core.RowKey{}
	for _, k := range missing {
		byScope[k.Scope] = nil
	}
	for _, k := range append(slices.Collect(maps.Keys(t.absent)), missing...) {
		if known, ok := byScope[k.Scope]; ok {
			byScope[k.Scope] = append(known, k)
		}
	}
	names := map[core.RowKey]core.RowKey{}
	for _, keys := range byScope {
		if len(keys) < 2 || !slices.ContainsFunc(keys, isOther) {
			continue
		}
		// The first SELECT gives the keys the column's collation.
		list, args := "SELECT 0 AS n, `key` FROM data_buckets WHERE FALSE", make([]any, len(keys))
		var more strings.Builder
		for n, k := range keys {
			more.WriteString(" UNION ALL SELECT " + strconv.Itoa(n) + ", ?")
			args[n] = k.Key
		}
		firsts, _ := sqlconn.Select[int](t.ctx, t.conn, "SELECT MIN(n) OVER (PARTITION BY `key`) FROM ("+list+more.String()+") AS k ORDER BY n", args...)
		for n, first := range firsts {
			names[keys[n]] = keys[first]
		}
	}
	return names
}
