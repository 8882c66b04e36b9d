package layout

import (
	"fmt"
	"strings"
)

// DeleteByID returns a DELETE of at least one row, which ends in a condition. It
// is a join because with "id IN (…)" both servers scan a small table, whatever
// index is named. The scan would wait for every locked row, other owners' too.
func DeleteByID[ID int64 | uint64](table string, ids []ID) string {
	selects := make([]string, len(ids))
	for i, id := range ids {
		selects[i] = fmt.Sprintf("SELECT %d AS wanted", id)
	}
	return "DELETE " + table + " FROM (" + strings.Join(selects, " UNION ALL ") + ") AS ids STRAIGHT_JOIN " + table + " FORCE INDEX (PRIMARY) WHERE id = wanted"
}
