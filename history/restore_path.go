package history

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/jsontree"
)

// A pathHistory sums up one row's records since the time of a restore.
type pathHistory struct {
	first  Record // the oldest of all, whose old state has the path as it is wanted
	times  int    // that the path changed in the window
	later  bool   // it changed after the window
	lapsed bool   // a writer found the row absent or expired
}

// wanted returns the state that has the path as it should be. A path has no expiry
// of its own, so the old one does not count if the row has been renewed.
func wanted(first Record, renewed bool, clock time.Time) State {
	if renewed {
		return first.Old
	}
	return first.Old.asOf(clock)
}

// planPaths is planRows for one path in each row.
func (r *Restore) planPaths(ctx context.Context, s search, until time.Time, add func(Change, restoreStep) error) error {
	h, shownPath := r.history, s.path[1:]
	if err := h.toUTF8(ctx, &r.search.path); err != nil {
		return err
	}
	path := r.search.path
	return h.eachBucket(ctx, s, func(int64) bool { return true }, func(batch []bucket, clock time.Time) error {
		histories, err := r.sumUp(ctx, batch, until)
		if err != nil {
			return err
		}
		for i, p := range histories {
			now := batch[i].now
			hadExpiry := !p.first.Old.asOf(s.since).Expires.IsZero()
			if afresh := p.lapsed && now.Exists && !p.first.Old.asOf(clock).Exists; hadExpiry && afresh {
				r.renewed++
				continue
			}
			renewed := now.Exists && !p.lapsed && hadExpiry
			old := wanted(p.first, renewed, clock)
			if p.times == 0 || samePath(old, now, path) {
				continue
			}
			then, fits := withPath(now, old, path)
			c := Change{Scope: p.first.Scope, Key: p.first.Key, Now: now, Then: then, Left: p.later || !fits, Path: shownPath, Times: p.times}
			if err := h.toShown(ctx, &c.Key, &c.Now.Value, &c.Then.Value); err != nil {
				return err
			}
			if err := add(c, restoreStep{Record: p.first.ID, Preview: pathFingerprint(now, path), Nested: true, Renewed: renewed}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Restore) sumUp(ctx context.Context, batch []bucket, until time.Time) ([]pathHistory, error) {
	var ids []int64
	places := map[int64]int{}
	for i, b := range batch {
		for _, id := range b.records {
			ids, places[id] = append(ids, id), i
		}
	}
	histories := make([]pathHistory, len(batch))
	for part := range slices.Chunk(ids, batchSize) {
		records, err := readExactly(ctx, r.history.db, part)
		if err != nil {
			return nil, err
		}
		for _, id := range part { // newest first
			p, record := &histories[places[id]], records[id]
			p.first, p.lapsed = record, p.lapsed || !record.Old.asOf(record.At).Exists
			switch {
			case record.IsPurge() || samePath(record.Old, record.New, r.search.path):
			case !until.IsZero() && record.At.After(until):
				p.later = true
			default:
				p.times++
			}
		}
	}
	return histories, nil
}

// withPath returns now with the path as it is in then. If there is no place for
// it, because a value on the way is no object or the row is full, it returns then and false.
func withPath(now, then State, path string) (State, bool) {
	value, ok := jsontree.Graft(now.tree(), then.tree(), path)
	switch {
	case !ok || len(value) > max(maxValue, len(now.Value)):
		return then, false
	case value == "{}" && !then.Exists:
		return State{}, true
	case !now.Exists:
		now.Expires = then.Expires
	}
	return State{Exists: true, Value: value, Expires: now.Expires}, true
}

// pathFingerprint is equal for states that have the same at a path.
func pathFingerprint(s State, path string) string {
	value, ok := s.tree().Get(path)
	return fmt.Sprintf("%t %x", ok, sha256.Sum256([]byte(value)))
}

// restorePath is restoreRow for a path. The row's other paths may have changed since the preview.
func (r *Restore) restorePath(row *lockedRow, first Record, s restoreStep, clock time.Time) (rowWrite, bool) {
	now := row.state().asOf(clock)
	if pathFingerprint(now, r.search.path) != s.Preview || s.Renewed && !now.Exists {
		return rowWrite{}, false
	}
	then, fits := withPath(now, wanted(first, s.Renewed, clock), r.search.path)
	return rowWrite{row: row, record: first, to: then, respell: !now.Exists}, fits
}
