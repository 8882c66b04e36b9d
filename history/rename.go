package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A rename from one row to another leaves two records, a loss and a gain, and
// nothing ties them together. To undo only one would lose the value, or double it.
// So they are known by their looks: one writer made them for one owner, one straight
// after the other, with the same values and expiry. A pair that only looks so costs
// no data, since it is at worst left and listed.
const (
	renameIDs  = 2000        // the most by which other writes push the two ids apart
	renameTime = time.Second // outside an operation
)

// removed returns the values that a change takes out of a bucket, if that is all that it does.
func removed(before, after State) (values []string) {
	if !before.Exists || after.Exists && !after.Expires.Equal(before.Expires) {
		return nil
	}
	changes := Diff(before, after)
	if len(changes) == 0 && !after.Exists {
		return []string{before.Value}
	}
	for _, c := range changes {
		if c.New.Exists {
			return nil
		}
		values = append(values, c.Old.Value)
	}
	slices.Sort(values)
	return values
}

// movesAPath reports whether a change takes a value from one path, and puts it at another.
func movesAPath(before, after State) bool {
	lost, changes := map[string]bool{}, Diff(before, after)
	for _, c := range changes {
		lost[c.Old.Value] = lost[c.Old.Value] || !c.New.Exists
	}
	return slices.ContainsFunc(changes, func(c PathChange) bool { return !c.Old.Exists && lost[c.New.Value] })
}

func isRename(loss, gain Record) bool {
	// Outside an operation the loss comes first. An undo renames back by the gain first.
	inTurn := gain.Operation != 0 || loss.ID < gain.ID && gain.At.Sub(loss.At).Abs() <= renameTime
	if !inTurn || loss.Key == gain.Key || !loss.Old.Expires.Equal(gain.New.Expires) {
		return false
	}
	values := removed(loss.Old, loss.New)
	return values != nil && slices.Equal(values, removed(gain.New, gain.Old.asOf(gain.At)))
}

// A rename is the ids of two records.
type rename struct {
	loss, gain int64
	known      bool // an operation made it, so it is more than a likeness
	whole      bool // a row went, and a row came
}

// renamesAround returns the renames that have one of some records, which are in order.
// No record is in two of them.
func renamesAround(ctx context.Context, db sqlconn.Source, ids []int64) (renames []rename, err error) {
	var likely []rename
	for part := range slices.Chunk(ids, batchSize) {
		found, err := renamesBeside(ctx, db, part)
		if err != nil {
			return nil, err
		}
		likely = append(likely, found...)
	}
	// Several renames in a row can all have one value. Two chosen halves go together
	// before any others, and the oldest first.
	taken := map[int64]bool{}
	for _, bothChosen := range []bool{true, false} {
		for _, r := range likely {
			if !taken[r.loss] && !taken[r.gain] && bothChosen == (inSet(ids, r.loss) && inSet(ids, r.gain)) {
				renames, taken[r.loss], taken[r.gain] = append(renames, r), true, true
			}
		}
	}
	return renames, nil
}

// renamesBeside tries each of some records with its writer's previous and next for that owner.
func renamesBeside(ctx context.Context, db sqlconn.Source, ids []int64) (renames []rename, err error) {
	const mayBeHalf = "(old_expires IS NULL OR new_expires IS NULL OR old_expires <> new_expires OR LEFT(new_value, 1) = '{')"
	halves, err := sqlconn.Select[struct {
		owners.Row
		ID int64
	}](ctx, db, "SELECT id, "+owners.Columns+" FROM "+table+" FORCE INDEX (PRIMARY) WHERE "+idIn(ids)+" AND "+mayBeHalf)
	var near []string
	for _, h := range halves {
		if h.Scope() != (databucket.Scope{}) {
			near = append(near, fmt.Sprintf("%s AND id BETWEEN %d AND %d", owners.Selection{Scope: h.Scope()}.Where(), h.ID-renameIDs, h.ID+renameIDs))
		}
	}
	if err != nil || len(near) == 0 {
		return nil, err
	}
	const writer, half = owners.Columns + ", who, operation", "IF(" + mayBeHalf + ", id, NULL)"
	rows, err := sqlconn.Select[struct{ ID, Earlier, Later int64 }](ctx, db, "SELECT id, COALESCE(earlier, 0) AS earlier, COALESCE(later, 0) AS later"+
		" FROM (SELECT id, LAG(half) OVER w AS earlier, LEAD(half) OVER w AS later FROM (SELECT id, "+writer+", "+half+" AS half FROM "+table+" FORCE INDEX (by_owner)"+
		" WHERE ("+strings.Join(near, " OR ")+") AND "+isRecord+") AS near WINDOW w AS (PARTITION BY "+writer+" ORDER BY id)) AS neighbours"+
		" WHERE "+idIn(ids)+" AND COALESCE(earlier, later) IS NOT NULL ORDER BY id")
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	var wanted []int64
	for _, r := range rows {
		wanted = append(wanted, r.ID, r.Earlier, r.Later)
	}
	records, err := readByID(ctx, db, sortedSet(wanted))
	for _, r := range rows {
		for _, pair := range [][2]int64{{r.Earlier, r.ID}, {r.ID, r.Later}, {r.Later, r.ID}, {r.ID, r.Earlier}} {
			if loss, gain := records[pair[0]], records[pair[1]]; isRename(loss, gain) {
				renames = append(renames, rename{loss.ID, gain.ID, gain.Operation != 0, !loss.New.Exists && loss.Old == gain.New})
			}
		}
	}
	return renames, err
}

// tieRenames gives the steps that are half of a rename their Other. Where the plan has both
// halves, it ties them, and that owner's steps go in the order of time, not bucket by bucket.
func (u *Undo) tieRenames(ctx context.Context, steps []undoStep) error {
	var lasts []int64
	byLast := map[int64]*undoStep{}
	for i, s := range steps {
		if !s.skips {
			lasts, byLast[s.Last] = append(lasts, s.Last), &steps[i]
		}
	}
	renames, err := renamesAround(ctx, u.history.db, sortedSet(lasts))
	if err != nil {
		return err
	}
	var halves []int64
	for _, r := range renames {
		halves = append(halves, r.loss, r.gain)
	}
	chains, err := chainsOf(ctx, u.history.db, halves)
	if err != nil {
		return err
	}
	// stepOf returns the step that takes a half back, which may have been undone and redone.
	stepOf := func(id int64) *undoStep {
		if s := byLast[chains[id].last]; s != nil && !chains[id].undone && s.Other == 0 {
			return s
		}
		return nil
	}
	byTime := map[int64]bool{} // by owner
	places := map[int64]int64{}
	for _, r := range renames {
		switch loss, gain := stepOf(r.loss), stepOf(r.gain); {
		case loss != nil && gain != nil && loss.bucket == gain.bucket:
			// A key that changed only in case is one bucket, whose records are undone in turn.
		case loss != nil && gain != nil:
			loss.Other, gain.Other, loss.Tied = gain.Last, loss.Last, true
			at := 3 * min(loss.Last, gain.Last)
			places[loss.Last], places[gain.Last], byTime[loss.Owner] = at, at-1, true
		// Play is full of changes that look like a rename, so a likeness stops only the loss of a whole bucket.
		case gain != nil && (r.known || r.whole):
			gain.Other, byTime[gain.Owner] = r.loss, true
		case loss != nil && r.known:
			loss.Other, byTime[loss.Owner] = r.gain, true
		}
	}
	place := func(s undoStep) int64 {
		switch {
		case !byTime[s.Owner]:
			return 0
		case s.skips:
			return 3*s.Last + 1 // never between two halves
		}
		return cmp.Or(places[s.Last], 3*s.Last)
	}
	slices.SortStableFunc(steps, func(a, b undoStep) int {
		return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(place(b), place(a)))
	})
	return nil
}

// keepRenamed leaves a step whose other half is not undone.
func (s *UndoStep) keepRenamed() {
	if s.Outcome.Writes() {
		s.Then, s.Outcome = s.Now, HalfOfRename
	}
}
