package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A rename leaves two records, a deletion and a creation, and nothing ties them
// together. To undo only the creation would lose the bucket. So they are known by
// their looks: one writer made them for one owner, one straight after the other,
// with the same value and expiry. A pair that only looks so costs no data, since
// its creation is then left and listed.
const (
	renameIDs  = 100 // the most by which other writers push the two ids apart
	renameTime = time.Second
)

func isRename(deletion, creation Record) bool {
	return !deletion.New.Exists && deletion.Old == creation.New && deletion.Key != creation.Key &&
		creation.At.Sub(deletion.At).Abs() <= renameTime &&
		(deletion.ID < creation.ID || creation.Operation != 0) // an undo renames back by creating first
}

// An ownedID is a record's id and its owner.
type ownedID struct {
	owners.Row
	ID int64
}

// renamesAmong maps each of some records that is the creation of a rename to its deletion.
func renamesAmong(ctx context.Context, db sqlconn.Source, ids []int64) (map[int64]int64, error) {
	renames := map[int64]int64{}
	for part := range slices.Chunk(ids, batchSize) {
		creations, err := sqlconn.Select[ownedID](ctx, db, "SELECT id, "+owners.Columns+" FROM "+table+" FORCE INDEX (PRIMARY) WHERE "+idIn(part)+" AND old_expires IS NULL")
		if err != nil {
			return nil, err
		}
		creations = slices.DeleteFunc(creations, func(c ownedID) bool { return c.Scope() == databucket.Scope{} })
		if len(creations) == 0 {
			continue
		}
		found, err := deletionsOf(ctx, db, creations)
		if err != nil {
			return nil, err
		}
		maps.Copy(renames, found)
	}
	return renames, nil
}

func deletionsOf(ctx context.Context, db sqlconn.Source, creations []ownedID) (map[int64]int64, error) {
	ids, near := make([]int64, len(creations)), make([]string, len(creations))
	for i, c := range creations {
		ids[i], near[i] = c.ID, fmt.Sprintf("%s AND id BETWEEN %d AND %d", owners.Selection{Scope: c.Scope()}.Where(), c.ID-renameIDs, c.ID+renameIDs)
	}
	const writer = owners.Columns + ", who, operation"
	const deletion = "IF(new_expires IS NULL, id, NULL)"
	rows, err := sqlconn.Select[struct{ ID, Earlier, Later int64 }](ctx, db, "SELECT id, COALESCE(earlier, 0) AS earlier, COALESCE(later, 0) AS later"+
		" FROM (SELECT id, LAG("+deletion+") OVER w AS earlier, LEAD("+deletion+") OVER w AS later FROM "+table+" FORCE INDEX (by_owner)"+
		" WHERE ("+strings.Join(near, " OR ")+") AND "+isRecord+" WINDOW w AS (PARTITION BY "+writer+" ORDER BY id)) AS neighbours"+
		" WHERE "+idIn(ids)+" AND COALESCE(earlier, later) IS NOT NULL ORDER BY id")
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	var wanted []int64
	for _, r := range rows {
		wanted = append(wanted, r.ID, r.Earlier, r.Later)
	}
	records, err := readExactly(ctx, db, slices.DeleteFunc(wanted, func(id int64) bool { return id == 0 }))
	if err != nil {
		return nil, err
	}
	// Several renames in a row can all have one value. Each deletion belongs to one
	// creation: going oldest first, to the first that fits it.
	renames, taken := map[int64]int64{}, map[int64]bool{0: true}
	for _, r := range rows {
		for _, id := range []int64{r.Earlier, r.Later} {
			if !taken[id] && isRename(records[id], records[r.ID]) {
				renames[r.ID], taken[id] = id, true
				break
			}
		}
	}
	return renames, nil
}

// orderRenames gives the steps that undo a rename's creation their Deletion. It
// returns the chains of those deletions.
//
// The deletion must be tried first. So an owner's steps go in the order of time,
// and not bucket by bucket, if it has both halves of a rename.
func (u *Undo) orderRenames(ctx context.Context, batch []bucket, steps []undoStep) (map[int64]chain, error) {
	var lasts []int64
	bucketOf := map[int64]int{}
	for _, s := range steps {
		if !s.skips {
			lasts, bucketOf[s.Last] = append(lasts, s.Last), s.bucket
		}
	}
	slices.Sort(lasts)
	renames, err := renamesAmong(ctx, u.history.db, lasts)
	if err != nil {
		return nil, err
	}
	byTime := map[int64]bool{} // by owner
	for i, s := range steps {
		// A key that changed only in case is one bucket, whose deletion is undone next.
		if other, chosen := bucketOf[renames[s.Last]]; renames[s.Last] != 0 && (!chosen || other != s.bucket) {
			steps[i].Deletion, byTime[batch[s.bucket].owner] = renames[s.Last], true
		}
	}
	place := func(s undoStep) int64 {
		switch {
		case !byTime[batch[s.bucket].owner]:
			return 0
		case s.Deletion != 0 && s.Deletion < s.Last:
			return 2*s.Deletion - 1
		}
		return 2 * s.Last
	}
	slices.SortStableFunc(steps, func(a, b undoStep) int {
		return cmp.Or(cmp.Compare(batch[a.bucket].owner, batch[b.bucket].owner), cmp.Compare(place(b), place(a)))
	})
	return chainsOf(ctx, u.history.db, slices.Collect(maps.Values(renames)))
}

// keepRenamed leaves a step that would delete a renamed bucket whose old key is not back.
func (s *UndoStep) keepRenamed() {
	if s.Outcome.Writes() {
		s.Then, s.Outcome = s.Now, HalfOfRename
	}
}
