package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

const (
	table = "databucket_history"
	// markID is the row whose time says since when the records are whole. It is
	// among them, so that whatever drops or empties the table takes it along.
	markID = "-1"

	// An expiry of NULL means that there was no bucket. The text columns can hold
	// whatever data_buckets can, in any character set.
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
		KEY by_time (at),
		KEY by_owner (` + owners.Columns + `)
	) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin`

	enableGrant = "SELECT, TRIGGER ON data_buckets, and GRANT CREATE, SELECT, INSERT, UPDATE, DELETE ON " + table
)

// exists is false of a transaction's placeholder.
func exists(row string) string {
	return fmt.Sprintf("NOT (%[1]s.value IS NULL AND %[1]s.expires <=> 1)", row)
}

// record is the statement that records a change. before and after are
// conditions for whether the bucket exists then, or "" if it does not.
func record(row, before, after string) string {
	state := func(row, exists string) string {
		if exists == "" {
			return "NULL, NULL"
		}
		return fmt.Sprintf("IF(%[2]s, COALESCE(%[1]s.value, ''), NULL), IF(%[2]s, COALESCE(%[1]s.expires, 0), NULL)", row, exists)
	}
	// A statement is dated from its start, but may then wait for the row. A far
	// greater lag is a change of summer time, or a replica that replays it.
	const lag = "TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6))"
	const now = "UTC_TIMESTAMP(6) + INTERVAL IF(" + lag + " BETWEEN 0 AND 600000000, " + lag + ", 0) MICROSECOND"
	return "INSERT INTO " + table + " (at, who, `key`, " + owners.Columns + ", old_value, old_expires, new_value, new_expires) VALUES (" +
		now + ", USER(), COALESCE(" + row + ".`key`, ''), " + owners.Of(row) + ", " + state("OLD", before) + ", " + state("NEW", after) + ");\n"
}

func when(condition, statements string) string {
	return "IF " + condition + " THEN\n" + statements + "END IF;\n"
}

var events = []string{"INSERT", "UPDATE", "DELETE"}

func triggerName(event string) string { return table + "_" + strings.ToLower(event) }

func createTrigger(event string) string {
	removal, creation := when(exists("OLD"), record("OLD", "TRUE", "")), when(exists("NEW"), record("NEW", "", "TRUE"))
	body := map[string]string{"INSERT": creation, "DELETE": removal}[event]
	if event == "UPDATE" {
		// A transaction on a cluster flips one far bit of the expiry of each row that it has read, and flips it back.
		const changed = "CAST(COALESCE(OLD.value, '') AS BINARY) <> CAST(COALESCE(NEW.value, '') AS BINARY)" +
			" OR (COALESCE(OLD.expires, 0) ^ COALESCE(NEW.expires, 0)) NOT IN (0, 1 << 30)"
		inPlace := func(row string) string {
			return "(CAST(" + row + ".`key` AS BINARY), " + owners.Of(row) + ") <=> (CAST(NEW.`key` AS BINARY), " + owners.Of("NEW") + ")"
		}
		// MariaDB fires the trigger even if UPDATE IGNORE has passed over a move that would collide.
		moved := "EXISTS (SELECT 1 FROM data_buckets AS b WHERE b.id = NEW.id AND " + inPlace("b") + ")"
		body = "IF NOT (" + inPlace("OLD") + ") THEN\n" + when(moved, removal+creation) +
			"ELSEIF " + changed + " THEN\n" + record("NEW", exists("OLD"), exists("NEW")) + "END IF;\n"
	}
	// The game goes on if our table is gone, altered, forbidden, full or unfit for
	// the row. A handler for every error would also swallow deadlocks.
	return "CREATE TRIGGER " + triggerName(event) + " AFTER " + event + " ON data_buckets FOR EACH ROW BEGIN\n" +
		"DECLARE CONTINUE HANDLER FOR 1146, 1054, 1364, 1142, 1143, 1114, 1264, 1366, 1406 BEGIN END;\n" + body + "END"
}

// A Status says whether history is whole.
type Status struct {
	// Since is the earliest time that can be restored. It is zero unless changes are being recorded.
	Since time.Time
	// Problems say what is wrong with a history that is not simply off.
	// [History.Enable] mends each.
	Problems []string
	// Records and Bytes are the server's estimates of the table's size.
	Records, Bytes int64
}

// Status needs the TRIGGER privilege while history is on, because the server
// hides triggers from other accounts.
func (h *History) Status(ctx context.Context) (Status, error) {
	s, err := h.status(ctx)
	return s, failed("status", err, "TRIGGER ON data_buckets, and GRANT SELECT ON "+table)
}

func (h *History) status(ctx context.Context) (s Status, err error) {
	triggers, err := sqlconn.Select[struct {
		Name, Definer string
		Created       float64
	}](ctx, h.db, "SELECT trigger_name AS name, COALESCE(definer, '') AS definer, COALESCE(UNIX_TIMESTAMP(created), 0) AS created FROM information_schema.triggers "+
		"WHERE trigger_schema = DATABASE() AND event_object_table = 'data_buckets' AND LOCATE('"+table+"_', trigger_name) = 1")
	if err != nil {
		return s, err
	}
	sizes, err := sqlconn.Select[struct{ Records, Bytes int64 }](ctx, h.db, "SELECT COALESCE(table_rows, 0) AS records, COALESCE(data_length + index_length, 0) AS bytes "+
		"FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '"+table+"'")
	if err != nil || len(sizes)+len(triggers) == 0 {
		return s, err
	}
	mark, err := one[int64](ctx, h.db, "SELECT "+micros("at")+" FROM "+table+" WHERE id = "+markID)
	if unlessNoTable(err) != nil {
		return s, err
	}
	if len(sizes) > 0 {
		s.Records, s.Bytes = sizes[0].Records, sizes[0].Bytes
	}
	if len(triggers) == 0 && mark == 0 {
		return s, nil
	}
	since, missing := time.UnixMicro(mark), []string{triggerName(events[0]), triggerName(events[1]), triggerName(events[2])}
	for _, t := range triggers {
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == t.Name })
		// A trigger that is newer than the mark came with a table restored from a dump.
		if created := time.UnixMilli(int64(t.Created * 1000)); created.Sub(since) > time.Second {
			since = created
		}
		// An account that may not look cannot tell.
		n, err := one[int](ctx, h.db, "SELECT COUNT(*) FROM mysql.user WHERE ? IN (CONCAT(user, '@', host), '')", t.Definer)
		if err != nil && !denied(err) {
			return s, err
		}
		if err == nil && n == 0 && len(s.Problems) == 0 {
			s.Problems = append(s.Problems, "the triggers' definer, "+t.Definer+", is missing, so every write fails")
		}
	}
	if len(missing) > 0 {
		s.Problems = append(s.Problems, "triggers are missing, or hidden from an account without GRANT TRIGGER ON data_buckets: "+strings.Join(missing, ", "))
	}
	if len(sizes) == 0 {
		s.Problems = append(s.Problems, "the table "+table+" is missing")
	} else if mark == 0 {
		s.Problems = append(s.Problems, "the table was emptied, or enabling or disabling did not finish")
	}
	if len(s.Problems) == 0 {
		s.Since = since
	}
	return s, nil
}

func (h *History) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := h.db.Exec(ctx, sqlconn.Statement{Query: statement}); err != nil {
			return err
		}
	}
	return nil
}

// Enable starts recording, or mends a history that has a problem. If all is well
// it changes nothing. The triggers run as this account, so it must stay.
//
// Zones may be running. They wait for at most a second at each of its few steps.
func (h *History) Enable(ctx context.Context) error {
	s, err := h.status(ctx)
	if err != nil || !s.Since.IsZero() {
		return failed("enable", err, enableGrant)
	}
	// The triggers would pass over a missing privilege, so it is tried here.
	statements := []string{createTable, "INSERT INTO " + table + " (at) SELECT UTC_TIMESTAMP() FROM data_buckets WHERE id < 0", unmark}
	for _, event := range events {
		statements = append(statements, dropTrigger(event), createTrigger(event))
	}
	statements = append(statements, "INSERT INTO "+table+" (id, at) VALUES ("+markID+", UTC_TIMESTAMP(6))")
	return failed("enable", h.exec(ctx, statements...), enableGrant)
}

const unmark = "DELETE FROM " + table + " WHERE id = " + markID

func dropTrigger(event string) string { return "DROP TRIGGER IF EXISTS " + triggerName(event) }

// Disable stops recording, and keeps the records for [History.Log]. No time
// before the next Enable can be restored.
func (h *History) Disable(ctx context.Context) error {
	for _, event := range events {
		if err := h.exec(ctx, dropTrigger(event)); err != nil {
			return failed("disable", err, "TRIGGER ON data_buckets")
		}
	}
	return failed("disable", unlessNoTable(h.exec(ctx, unmark)), "SELECT, DELETE ON "+table)
}
