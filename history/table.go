package history

import "github.com/databucket/databucket/internal/owners"

// Everything is in one table, so that one grant covers it, and so that whatever
// drops or empties the records also takes what is known about them. Its rows:
//
//	id > 0      A record. An expiry of NULL means that there was no bucket. With
//	            both NULL it is a note. One lists an operation that has no records.
//	            One whose operation is negative holds a step that this undo left.
//	id = -1     The mark. There is no gap in the records since its time. Triggers
//	            made up to the Unix time in new_expires took over without a gap.
//	id < -1     A link: record -1-id was undone by the record whose id is in new_value.
//	id < -2^62  A gap, from the Unix microseconds in old_value to the row's time.
const (
	table      = "databucket_history"
	markID     = "-1"
	firstGapID = -1 << 62
	isRecord   = "id > 0 AND COALESCE(old_expires, new_expires) IS NOT NULL"
)

var (
	isGap  = "id < " + itoa(firstGapID)
	isLink = "id BETWEEN " + itoa(firstGapID) + " AND -2"
)

// The first format has only the columns and indexes of createTable's own text.
// The second adds these. The text columns can hold whatever data_buckets can,
// in any character set.
//
// key_head and key_tail are the first and the reversed last characters of a
// global key, so that an index finds the keys that name a player. They are NULL
// for other keys. key_head is empty where a trigger of the first format, as a
// backup can bring back, has not filled them in, until Enable does.
const (
	keyEndLength = 32
	keyEndType   = " varchar(32) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci"
)

var (
	addedColumns = []string{"operation bigint", "author varchar(100)", "reason varchar(500)", "command varchar(200)", "key_tail" + keyEndType, "key_head" + keyEndType}
	addedIndexes = []string{"KEY by_operation (operation, id)", "KEY by_key_head (key_head)", "KEY by_key_tail (key_tail)"}

	createTable = "CREATE TABLE IF NOT EXISTS " + table + ` (
		id bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
		at datetime(6) NOT NULL,
		who varchar(512) NOT NULL DEFAULT '',
		` + "`key`" + ` varchar(255) NOT NULL DEFAULT '',
		account_id bigint unsigned,
		character_id bigint unsigned NOT NULL DEFAULT 0,
		npc_id int unsigned NOT NULL DEFAULT 0,
		bot_id int unsigned NOT NULL DEFAULT 0,
		zone_id smallint unsigned NOT NULL DEFAULT 0,
		instance_id smallint unsigned NOT NULL DEFAULT 0,
		old_value longtext, old_expires int unsigned,
		new_value longtext, new_expires int unsigned,
		` + list("", addedColumns) + ` DEFAULT '',
		KEY by_time (at),
		KEY by_owner (` + owners.Columns + `),
		` + list("", addedIndexes) + `
	) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin`
)

// list puts a prefix before each clause, and commas between them.
func list(prefix string, clauses []string) (text string) {
	for i, clause := range clauses {
		if i > 0 {
			text += ", "
		}
		text += prefix + clause
	}
	return text
}
