package history

import (
	"fmt"
	"strings"

	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/owners"
)

// keyEnds gives the values of key_head and key_tail for a row.
func keyEnds(row string) (head, tail string) {
	ifGlobal := "IF(" + hasOwner(row) + ", NULL, %s)"
	return fmt.Sprintf(ifGlobal, fmt.Sprintf("LEFT(%s.`key`, %d)", row, keyEndLength)),
		fmt.Sprintf(ifGlobal, fmt.Sprintf("REVERSE(RIGHT(%s.`key`, %d))", row, keyEndLength))
}

func hasOwner(row string) string { return "(" + strings.ReplaceAll(owners.Of(row), ",", " OR") + ")" }

// insertRecord is the statement that stores a record. values are for the old and
// the new state, key_head, and then the further columns.
func insertRecord(row, furtherColumns, values string) string {
	// A statement is dated from its start, but may then wait for the row. A far
	// greater lag is a change of summer time, or a replica that replays it.
	const lag = "TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6))"
	const now = "UTC_TIMESTAMP(6) + INTERVAL IF(" + lag + " BETWEEN 0 AND 600000000, " + lag + ", 0) MICROSECOND"
	return "INSERT INTO " + table + " (at, who, `key`, " + owners.Columns + ", old_value, old_expires, new_value, new_expires, key_head" + furtherColumns +
		") VALUES (" + now + ", USER(), COALESCE(" + row + ".`key`, ''), " + owners.Of(row) + ", " + values + ");\n"
}

// stateIn gives the value and the expiry of OLD or NEW, and noState those of no bucket.
func stateIn(row string) string {
	return "COALESCE(" + row + ".value, ''), COALESCE(" + row + ".expires, 0)"
}

const noState = "NULL, NULL"

// record is the statement that records any change of a row, from one state to another.
func record(row, before, after string) string {
	head, tail := keyEnds(row)
	values := before + ", " + after + ", " + head + ", " + tail
	return "IF " + unlabelled + " THEN\n" + insertRecord(row, ", key_tail", values) + "ELSE\n" + readLabel +
		insertRecord(row, ", key_tail, operation, author, reason, command", values+", "+labelValues) + "END IF;\n"
}

// A session labels its changes with four variables, which may hold anything. They
// are copied one by one, so that a bad one loses nothing but itself. The copies
// always have one type, because MySQL keeps the types that an INSERT first met.
// They are not local variables, which would slow down every write.
const (
	unlabelled = "@databucket_operation IS NULL AND @databucket_author IS NULL AND @databucket_reason IS NULL"
	readLabel  = `BEGIN
DECLARE CONTINUE HANDLER FOR SQLEXCEPTION, SQLWARNING BEGIN END;
SET @databucket_1 = 0, @databucket_2 = X'', @databucket_3 = X'', @databucket_4 = X'';
SET @databucket_1 = CAST(@databucket_operation AS SIGNED);
SET @databucket_2 = CAST(LEFT(CONVERT(@databucket_author USING utf8mb4), 100) AS BINARY);
SET @databucket_3 = CAST(LEFT(CONVERT(@databucket_reason USING utf8mb4), 500) AS BINARY);
SET @databucket_4 = CAST(LEFT(CONVERT(@databucket_command USING utf8mb4), 200) AS BINARY);
END;
`
	labelValues = "@databucket_1, @databucket_2, @databucket_3, @databucket_4"
)

var events = []string{"INSERT", "UPDATE", "DELETE"}

func triggerName(event string) string { return table + "_" + strings.ToLower(event) }

func dropTrigger(event string) string { return "DROP TRIGGER IF EXISTS " + triggerName(event) }

// trigger is the text of an event's trigger, from the word TRIGGER on.
func trigger(event string) string {
	removal, creation := record("OLD", stateIn("OLD"), noState), record("NEW", noState, stateIn("NEW"))
	body := map[string]string{"INSERT": creation, "DELETE": removal}[event]
	if event == "UPDATE" {
		// A transaction on a cluster flips one far bit of the expiry of each row that it has read, and flips it back.
		const changed = "CAST(COALESCE(OLD.value, '') AS BINARY) <> CAST(COALESCE(NEW.value, '') AS BINARY)" +
			" OR (COALESCE(OLD.expires, 0) ^ COALESCE(NEW.expires, 0)) NOT IN (0, " + layout.TouchBit + ")"
		inPlace := func(row string) string {
			return "(CAST(" + row + ".`key` AS BINARY), " + owners.Of(row) + ") <=> (CAST(NEW.`key` AS BINARY), " + owners.Of("NEW") + ")"
		}
		// MariaDB fires the trigger even if UPDATE IGNORE has passed over a move that would collide.
		moved := "EXISTS (SELECT 1 FROM data_buckets AS b WHERE b.id = NEW.id AND " + inPlace("b") + ")"
		// A server works out each expression anew for every row, so the game's usual
		// write, a new value in an owner's bucket, has a short way. NULL fails its test.
		usual := "CAST(OLD.value AS BINARY) <> CAST(NEW.value AS BINARY) AND " + unlabelled + " AND " + hasOwner("NEW") + " AND " + inPlace("OLD")
		body = "IF " + usual + " THEN\n" + insertRecord("NEW", "", "OLD.value, COALESCE(OLD.expires, 0), NEW.value, COALESCE(NEW.expires, 0), NULL") +
			"ELSEIF NOT (" + inPlace("OLD") + ") THEN\nIF " + moved + " THEN\n" + removal + creation + "END IF;\n" +
			"ELSEIF " + changed + " THEN\n" + record("NEW", stateIn("OLD"), stateIn("NEW")) + "END IF;\n"
	}
	// The game goes on if our table is gone, altered, forbidden, full or unfit for
	// the row. A handler for every error would also swallow deadlocks.
	return "TRIGGER " + triggerName(event) + " AFTER " + event + " ON data_buckets FOR EACH ROW BEGIN\n" +
		"DECLARE CONTINUE HANDLER FOR 1146, 1054, 1364, 1142, 1143, 1114, 1264, 1366, 1406 BEGIN END;\n" + body + "END"
}
