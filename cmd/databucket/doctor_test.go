package main

import (
	"encoding/json"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/testkit"
)

// problems returns what the doctor found, by check.
func (o operator) problems() map[string]string {
	o.t.Helper()
	out, _ := o.run(0, "doctor", "--json")
	problems := map[string]string{}
	for line := range strings.Lines(out) {
		var f admin.Finding
		testkit.Must(o.t, json.Unmarshal([]byte(line), &f))
		testkit.Equal(o.t, f.Check+" has a remedy", f.Remedy != "", !f.OK)
		if !f.OK {
			problems[f.Check] = f.Found
		}
	}
	return problems
}

func (o operator) diagnoses(want map[string]string) {
	o.t.Helper()
	if got := o.problems(); !maps.EqualFunc(got, want, strings.Contains) {
		o.t.Fatalf("problems = %q, want %q", got, want)
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.diagnoses(nil)
	o.Do("ALTER TABLE data_buckets DROP INDEX idx_character_expires, CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_turkish_ci")
	o.Do("INSERT INTO data_buckets (id, `key`, value, expires, account_id, character_id, npc_id) VALUES (1, 'k', '', 0, 0, 0, 0), (2, 'K', '', 0, NULL, 0, 0), " +
		"(3, 'two', '', 0, 0, 1, 1), (4, 'a.b', '', 0, 0, 0, 0), (5, 'big', REPEAT('x', 60000), 0, 0, 0, 0), (6, 'old', '', 1, 0, 0, 0), (7, '', '', 0, 0, 0, 0)")
	o.DSN = testkit.WithParams(o.DSN, "timestamp=1700000000") // the session's clock
	before := o.dump() + o.Text("SHOW CREATE TABLE data_buckets")
	o.diagnoses(map[string]string{
		"indexes": "idx_character_expires", "collation": "cache nothing", "NULL accounts": "1 row (id 2)", "duplicates": "1 bucket (id 1 = 2)",
		"two owners": "1 row (id 3)", "dotted keys": "1 row (id 4)", "values near the limit": "1 row (id 5)", "expired backlog": "1 row (id 6)",
		"no key": "1 row (id 7)", "clock skew": "ahead of the database",
	})
	out, _ := o.run(0, "doctor")
	testkit.Contains(t, out, "PROBLEM  expired backlog", "run `databucket purge`")
	testkit.Equal(t, "the table", o.dump()+o.Text("SHOW CREATE TABLE data_buckets"), before)
}

func TestMigrateCreatesTheTable(t *testing.T) {
	t.Parallel()
	o := operator{testkit.Empty(t), t}
	o.diagnoses(map[string]string{"era": "no table"})
	o.run(0, "migrate", "--dry-run")
	testkit.Equal(t, "tables", o.Text("SHOW TABLES"), "")
	o.run(0, "migrate")
	o.diagnoses(nil)
}

func TestMigrateEachEra(t *testing.T) {
	t.Parallel()
	for era := range testkit.Eras {
		t.Run(era, func(t *testing.T) {
			o := operator{testkit.Old(t, era, "utf8mb4_general_ci"), t}
			o.Do("INSERT INTO data_buckets (`key`, value) VALUES ('character-42-flag', 'v')")
			testkit.Contains(t, o.refuses("list"), "run `databucket migrate`")
			o.diagnoses(map[string]string{"era": era, "indexes": "keys"})
			out, _ := o.run(0, "migrate", "--dry-run")
			testkit.Contains(t, out, "Era found: "+era, "Zones of "+era, "nothing was changed")
			testkit.Equal(t, "tables", o.Text("SHOW TABLES"), "data_buckets")
			o.run(0, "migrate")
			if era == "2018" {
				o.prints("v\n", "get", "client:42", "flag")
			} else {
				o.prints("v\n", "get", "global", "character-42-flag")
			}
			o.prints(`{"era":"current","steps":[],"blockers":[],"warnings":[],"applied":true}`+"\n", "migrate", "--json")
		})
	}
}

func TestMigrateNamesItsBlockers(t *testing.T) {
	t.Parallel()
	o := operator{testkit.Old(t, "2018", "utf8mb4_general_ci"), t}
	o.Do("INSERT INTO data_buckets (id, `key`) VALUES (1, 'k'), (2, 'K')")
	o.diagnoses(map[string]string{"era": "2018", "indexes": "keys", "migration": "id 1 and 2", "duplicates": "id 1 = 2"})
	for _, args := range [][]string{{"migrate", "--dry-run"}, {"migrate"}} {
		out, _ := o.run(2, args...)
		testkit.Contains(t, out, "id 1 and 2")
	}
	testkit.Equal(t, "tables", o.Text("SHOW TABLES"), "data_buckets")
}

func TestDoctorWatchesTheIDs(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (id, `key`) VALUES (7, 'a'), (3000000000, 'b')")
	o.diagnoses(map[string]string{"ids": "69% of the 32 bits"})
	out, _ := o.run(0, "doctor")
	o.Do(regexp.MustCompile("ALTER TABLE .*").FindString(out))
	o.diagnoses(nil)
	o.prints("", "set", "global", "c", "")
	testkit.Equal(t, "rows", o.Text("SELECT id < 10, `key` FROM data_buckets ORDER BY id"), "1|a\n1|b\n1|c")
	for change, want := range map[string]string{"bigint unsigned NOT NULL": "lost AUTO_INCREMENT", "int NOT NULL AUTO_INCREMENT": "can fill up"} {
		o.Do("ALTER TABLE data_buckets MODIFY id " + change)
		o.diagnoses(map[string]string{"era": "MODIFY id", "ids": want})
		o.run(0, "migrate")
		o.diagnoses(nil)
	}
}

func TestMigrateWarnsFirstAndAsks(t *testing.T) {
	t.Parallel()
	o := operator{testkit.Old(t, "2023", "utf8mb4_general_ci"), t}
	out, _ := o.run(0, "migrate", "--dry-run")
	testkit.Contains(t, out, "Zones of 2023", "block every zone's writes")
	testkit.Contains(t, o.onTerminal(2, "n\n", "migrate"), "Zones of 2023", "block every zone's writes", "Go ahead?", "nothing was changed")
	testkit.Equal(t, "tables", o.Text("SHOW TABLES"), "data_buckets")
	testkit.Contains(t, o.onTerminal(0, "y\n", "migrate"), "Migrated")
}

func TestDoctorKnowsTheLockTable(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	for damage, want := range map[string]string{"DELETE FROM databucket_locks LIMIT 3": "lost 3 rows", "DROP TABLE databucket_locks": "no databucket_locks"} {
		o.Do(damage)
		o.diagnoses(map[string]string{"locks": want})
		out, _ := o.run(0, "migrate")
		testkit.Contains(t, out, "databucket_locks")
		o.diagnoses(nil)
	}
}

func TestDoctorSeesALatin1Connection(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints("", "set", "global", "zones.motto", "Café", "--dsn", testkit.WithParams(o.DSN, "charset=latin1")) // as such a zone writes
	o.prints("", "set", "global", "plain", "Café")
	out, _ := o.run(0, "doctor", "--check")
	testkit.Contains(t, out, "1 value came through a latin1 connection")
	o.prints("", "set", "global", "ours.motto", "Café")
	o.diagnoses(map[string]string{"latin1": `would wipe 1 bucket of JSON with accents ("ours")`})
}
