package databucket

import (
	"cmp"
	"slices"
	"strings"
)

// A batch is one transaction's share of the backlog.
type batch struct {
	rows   []batchRow // in the order in which all zones lock rows
	holds  []*hold
	doomed []droppedWrite // known before any SQL
	failed []droppedWrite // for what their rows held, in the transaction's last run
	began  bool           // its last run wrote the receipt, so the database is there

	listener *listener // nil unless its commit is under way
}

// A batchRow is a row with those of its writes that may still commit.
type batchRow struct {
	*rowWrites
	live []*queuedWrite
}

// newBatch leaves out the writes whose holds are known to be lost, and the rows
// that the server has refused.
func newBatch(owners []*queuedOwner, refused map[*rowWrites]error) *batch {
	b, seen := &batch{}, map[*hold]bool{}
	for _, o := range owners {
		for _, list := range o.sealed.rows {
			r := batchRow{rowWrites: list}
			for i := range list.writes {
				w := &list.writes[i]
				if err := cmp.Or(knownLost(w.holds), refused[list]); err != nil {
					b.doomed = append(b.doomed, droppedWrite{w, w.calls, err})
					continue
				}
				r.live = append(r.live, w)
				for _, h := range w.holds {
					if !seen[h] {
						seen[h], b.holds = true, append(b.holds, h)
					}
				}
			}
			if len(r.live) > 0 {
				b.rows = append(b.rows, r)
			}
		}
	}
	slices.SortFunc(b.rows, func(a, b batchRow) int {
		return cmp.Or(compareScopes(a.row.scope, b.row.scope), strings.Compare(a.row.key, b.row.key))
	})
	slices.SortFunc(b.holds, func(a, b *hold) int { return compareScopes(a.scope, b.scope) })
	return b
}

func (b *batch) keys() []rowKey {
	keys := make([]rowKey, len(b.rows))
	for i, r := range b.rows {
		keys[i] = r.live[0].rowKey
	}
	return keys
}

// apply makes the batch's changes to its locked rows.
func (b *batch) apply(locked []*lockedRow) {
	// Two spellings may turn out to be one row. Their writes then take turns.
	writes := make(map[*lockedRow][]*queuedWrite, len(locked))
	for i, r := range locked {
		if others := writes[r]; others == nil {
			writes[r] = b.rows[i].live
		} else {
			writes[r] = slices.SortedFunc(slices.Values(slices.Concat(others, b.rows[i].live)),
				func(a, b *queuedWrite) int { return cmp.Compare(a.place, b.place) })
		}
	}
	b.failed = nil
	for _, r := range locked {
		for _, w := range writes[r] {
			if r.draft.base.state == absent {
				r.key = w.rowKey // a new row is spelled as the call that creates it
			}
			if failed, err := w.applyTo(&r.draft); err != nil {
				b.failed = append(b.failed, droppedWrite{w, failed, err})
			}
		}
		delete(writes, r)
	}
}
