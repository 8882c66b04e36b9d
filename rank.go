package databucket

import (
	"context"

	"github.com/databucket/databucket/internal/sqlconn"
)

// Rank returns the place of one owner's bucket in [Store.Top] for its kind, from
// 1. Equal values have different places, in the order of their owners' ids. A
// bucket that is absent, or holds no 64-bit integer, is ok == false.
//
// It costs one query, which reads every holder of the key. Like Top it reads
// whole rows, so a ranked counter must be a flat key.
func (s *Store) Rank(ctx context.Context, scope Scope, key string) (place int, ok bool, err error) {
	err = s.call(func() error {
		t, err := s.table.text.checkKey(scope, key, readOptions{literal: true})
		if err == nil {
			place, err = s.repo.rank(ctx, s.repo.client, t.rowKey, s.now())
		}
		return err
	})
	return place, place > 0, keyError("rank", scope, key, err)
}

// rank counts the rows that top would give up to k's, and with it. It is 0 if
// top would pass over that.
func (r *repository) rank(ctx context.Context, from sqlconn.Source, k rowKey, now int64) (int, error) {
	holders, args, _ := holdersOf(k.scope.kind, k.key, now)
	holders += " AND " + isInteger

	// An owner with a later id comes first only with a value that is larger by 1 or
	// more. If k's row has no place, mine is NULL and no row is counted.
	owner := "(account_id | character_id | npc_id | bot_id | zone_id, instance_id)"
	mine := "(SELECT " + integerValue + " FROM " + holders + " AND " + inScope + ")"
	query := "SELECT COUNT(*) FROM " + holders + " AND " + integerValue + " >= " + mine + " + (" + owner + " > (?, ?))"
	args = append(k.scope.appendArgs(append(args, args...)), k.scope.id, uint64(k.scope.instance))
	counts, err := sqlconn.Select[int](ctx, from, query, args...)
	if err != nil || len(counts) == 0 {
		return 0, r.failed(err)
	}
	return counts[0], nil
}
