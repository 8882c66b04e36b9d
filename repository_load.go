package databucket

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/sqlconn"
)

// maxOwnersPerSelect is below 200. From 200 values on, the servers estimate from
// an index's statistics and not from the index, and may choose to scan the table.
const maxOwnersPerSelect = 199

// load reads the rows of any number of owners of one kind. It keeps rows that
// have expired, because a write must know whether to update or to insert.
func (r *repository) load(ctx context.Context, scopes []Scope) (map[Scope][]keyedRow, error) {
	byNumber := make(map[uint64][]keyedRow, len(scopes))
	for part := range thatFit(scopes, len(scopes), r.db.table.server.MaxPacket, func(Scope) int { return 48 }) {
		var selects []string
		for owners := range slices.Chunk(part, maxOwnersPerSelect) {
			selects = append(selects, selectOwners(owners))
		}
		_, err := sqlconn.Read(ctx, r.client, func(q sqlconn.Reader) (struct{}, error) {
			var ownerNumber uint64
			var key sql.NullString
			var s stored
			dest := []any{&ownerNumber, &key, &s.Value, &s.Expires}
			return struct{}{}, q.Each(func(rows *sql.Rows) error {
				if err := rows.Scan(dest...); err != nil || key.String == "" {
					return err
				}
				owned := byNumber[ownerNumber]
				if owned == nil {
					owned = make([]keyedRow, 0, 32)
				}
				byNumber[ownerNumber] = append(owned, keyedRow{key.String, s.row()})
				return nil
			}, strings.Join(selects, " UNION ALL "))
		})
		if err != nil {
			return nil, r.failed(err)
		}
	}
	found := make(map[Scope][]keyedRow, len(byNumber))
	for _, scope := range scopes {
		if owned := byNumber[scope.ownerNumber()]; owned != nil {
			found[scope] = owned
		}
	}
	return found, nil
}

// selectOwners tests the other owners' columns in one expression that no index
// can serve, so the optimiser has only the owner's index to consider. Rows with
// two owners or a NULL account fail it, as they fail atRow.
func selectOwners(scopes []Scope) string {
	ids := make([]string, len(scopes))
	for i, scope := range scopes {
		ids[i] = strconv.FormatUint(scope.id, 10)
		if scope.kind == KindZone {
			ids[i] = "zone_id = " + ids[i] + " AND instance_id = " + strconv.Itoa(int(scope.instance))
		}
	}
	var owner, where, others string
	switch scopes[0].kind {
	case KindClient:
		owner, where, others = "character_id", "character_id IN ("+strings.Join(ids, ", ")+")", "bot_id | zone_id | instance_id"
	case KindBot:
		owner, where, others = "bot_id", "bot_id IN ("+strings.Join(ids, ", ")+")", "character_id | zone_id | instance_id"
	default:
		owner, where, others = "zone_id << 16 | instance_id", "("+strings.Join(ids, " OR ")+")", "character_id | bot_id"
	}
	return "SELECT " + owner + ", `key`, value, expires FROM data_buckets WHERE " + where + " AND (account_id | npc_id | " + others + ") = 0"
}
