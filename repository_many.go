package databucket

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"strconv"
	"strings"
)

const (
	// maxRowsPerStatement keeps a statement within the 65,535 placeholders of
	// a pool that does not interpolate.
	maxRowsPerStatement = 7000
	// maxKeysPerSelect bounds FIELD, whose work is the square of its keys.
	maxKeysPerSelect = 200
	// selectOverhead and rowOverhead bound the bytes of SQL around the users' text.
	selectOverhead = 300
	rowOverhead    = 80
)

// fitting cuts n rows into runs that each fit one statement.
func (r *repository) fitting(n int, size func(i int) int) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for from := 0; from < n; {
			to, room := from+1, r.table.maxPacket-1024-size(from)
			for ; to < n && to-from < maxRowsPerStatement; to++ {
				if room -= size(to); room < 0 {
					break
				}
			}
			if !yield(from, to) {
				return
			}
			from = to
		}
	}
}

// escapedSize is the bytes that text takes between quotes.
func escapedSize(text string) int {
	size := len(text)
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '\'' || c == '"' || c == '\\' {
			size++
		}
	}
	return size
}

func (r *repository) batches(writes []write) (batches [][]write) {
	for from, to := range r.fitting(len(writes), func(i int) int {
		return rowOverhead + escapedSize(writes[i].key) + escapedSize(writes[i].value)
	}) {
		batches = append(batches, writes[from:to])
	}
	return batches
}

func (r *repository) setMany(ctx context.Context, writes []write) error {
	batches := r.batches(writes)
	if len(batches) == 1 {
		query, args := r.upsert(writes...)
		_, err := r.exec(ctx, query, args...)
		return err
	}
	return r.transact(ctx, func(t *transaction) error {
		for _, batch := range batches {
			query, args := r.upsert(batch...)
			if err := t.exec(query, args...); err != nil {
				return err
			}
		}
		return t.commit()
	})
}

// restore inserts first and updates afterwards. One upsert would do both, but
// its count, 1 for each insert and 2 for each update, would not say how many.
func (r *repository) restore(ctx context.Context, writes []write, overwrite bool) (written int64, err error) {
	err = r.transact(ctx, func(t *transaction) error {
		written = 0
		for _, batch := range r.batches(writes) {
			query, args, value, expires := r.insert(batch)
			inserted := t.affect(query+"expires = data_buckets.expires", args...)
			if written += inserted; inserted == int64(len(batch)) {
				continue
			}
			if !overwrite {
				value, expires = "IF("+liveSQL+", data_buckets.value, "+value+")", "IF("+liveSQL+", data_buckets.expires, "+expires+")"
				args = append(args, batch[0].now-1, batch[0].now-1)
			}
			written += t.affect(query+"value = "+value+", expires = "+expires, args...) / 2
		}
		return t.commit()
	})
	if err != nil {
		return 0, err
	}
	return written, nil
}

// getMany returns a row for each key.
func (r *repository) getMany(ctx context.Context, keys []rowKey) ([]row, error) {
	rows := make([]row, 0, len(keys))
	for from, to := range r.fitting(len(keys), func(i int) int {
		if r.table.match.plain(keys[i].key) {
			return 12 + 2*escapedSize(keys[i].key) // its share of a SELECT, and the key twice
		}
		return selectOverhead + escapedSize(keys[i].key)
	}) {
		l, err := r.lease(ctx)
		if err != nil {
			return nil, r.failed(err)
		}
		found, err := r.selectMany(l.ctx, keys[from:to])
		l.end()
		if err != nil {
			return nil, r.failed(err)
		}
		rows = append(rows, found...)
	}
	return rows, nil
}

// selectMany reads rows of any scopes in one query, under the caller's lease.
//
// SQL says which request each row answers, since asking for e can return a
// stored é. Distinct plain keys are never equal, so those of one scope share a
// SELECT, where FIELD tells them apart. Any other key has a SELECT to itself.
func (r *repository) selectMany(ctx context.Context, keys []rowKey) ([]row, error) {
	type group struct {
		scope Scope
		keys  []any
		rows  []row
	}
	type place struct{ group, index int }
	var groups []group
	open := map[Scope]int{}
	seen := make(map[rowKey]place, len(keys))
	places := make([]place, len(keys))
	for i, k := range keys {
		plain := r.table.match.plain(k.key)
		if plain {
			k.key = r.table.match.canonical(k.key)
		}
		at, ok := seen[k]
		if !ok {
			if at.group, ok = open[k.scope]; !ok || !plain || len(groups[at.group].keys) == maxKeysPerSelect {
				at.group, groups = len(groups), append(groups, group{scope: k.scope})
			}
			if plain {
				open[k.scope] = at.group
			}
			g := &groups[at.group]
			at.index, g.keys, g.rows = len(g.keys), append(g.keys, k.key), append(g.rows, row{state: absent})
			seen[k] = at
		}
		places[i] = at
	}

	selects := make([]string, len(groups))
	var args []any
	for i, g := range groups {
		answers, list := strconv.Itoa(i*maxKeysPerSelect), "?"+strings.Repeat(", ?", len(g.keys)-1)
		if len(g.keys) > 1 {
			answers, args = answers+" + FIELD(`key`, "+list+") - 1", append(args, g.keys...)
		}
		selects[i] = "SELECT " + answers + " AS n, value, expires FROM data_buckets FORCE INDEX (`keys`) WHERE `key` IN (" + list + ") AND " + inScope
		args = g.scope.appendArgs(append(args, g.keys...))
	}
	var n int64
	var s stored
	dest := []any{&n, &s.value, &s.expires}
	err := r.scanAll(ctx, func(rows *sql.Rows) error {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		g, index := int(n/maxKeysPerSelect), int(n%maxKeysPerSelect)
		if n < 0 || g >= len(groups) || index >= len(groups[g].rows) {
			return fmt.Errorf("the server answered request %d, which was not made", n)
		}
		groups[g].rows[index] = s.row()
		return nil
	}, strings.Join(selects, " UNION ALL "), args...)

	found := make([]row, 0, len(keys))
	for _, at := range places {
		found = append(found, groups[at.group].rows[at.index])
	}
	return found, err
}
