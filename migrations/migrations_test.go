package migrations_test

import (
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
	"github.com/databucket/databucket/migrations"
)

var must = testkit.Must

func TestMain(m *testing.M) { testkit.Main(m) }

// shape is the table's definition, less what adoption keeps as it was.
func shape(db testkit.DB) string {
	const this = " WHERE table_schema = DATABASE() AND table_name = 'data_buckets' ORDER BY "
	columns := db.Text("SELECT column_name, column_type, is_nullable, column_default, extra FROM information_schema.columns" + this + "ordinal_position")
	return regexp.MustCompile(`int\(\d+\)`).ReplaceAllString(columns, "int") + "\n" +
		db.Text("SELECT index_name, column_name, non_unique FROM information_schema.statistics"+this+"index_name, seq_in_index") + "\n" +
		db.Text("SHOW TABLES") + "\n" + db.Text("SELECT version_id FROM databucket_version ORDER BY id")
}

func collations(db testkit.DB) string {
	return db.Text("SELECT column_name, collation_name FROM information_schema.columns WHERE table_schema = DATABASE() " +
		"AND table_name = 'data_buckets' AND collation_name IS NOT NULL ORDER BY ordinal_position")
}

// checksum covers every row, with key as the expression for its key.
func checksum(db testkit.DB, key string) string {
	return db.Text("SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', id, HEX(" + key + "), HEX(value), expires))) FROM data_buckets")
}

const withPrefix = "CONCAT(CASE WHEN character_id THEN CONCAT('character-', character_id, '-') WHEN npc_id THEN CONCAT('npc-', npc_id, '-') " +
	"WHEN bot_id THEN CONCAT('bot-', bot_id, '-') ELSE '' END, `key`)"

func TestCreatesTheTableWithAPoolOfOne(t *testing.T) {
	t.Parallel()
	db := testkit.Empty(t)
	db.SetMaxOpenConns(1)
	must(t, migrations.Up(t.Context(), db.DB))
	must(t, migrations.Up(t.Context(), db.DB))
	testkit.Equal(t, "columns", db.Text("SELECT GROUP_CONCAT(column_name ORDER BY ordinal_position) FROM information_schema.columns "+
		"WHERE table_schema = DATABASE() AND table_name = 'data_buckets'"), "id,key,value,expires,account_id,character_id,npc_id,bot_id,zone_id,instance_id")
	testkit.Equal(t, "collations", collations(db), "key|utf8mb4_general_ci\nvalue|utf8mb4_general_ci")
	plan, err := migrations.Inspect(t.Context(), db.DB)
	must(t, err)
	testkit.Equal(t, "steps left", len(plan.Steps), 0)
}

func TestAcceptsACurrentTableUntouched(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	db.Do("DROP TABLE databucket_version")
	db.Do("INSERT INTO data_buckets (`key`, account_id) VALUES ('character-42-flag', 0), ('null', NULL), ('null', NULL)")
	tap := wiretap.New(t, db.DSN)
	must(t, migrations.Up(t.Context(), testkit.Connect(t, tap.DSN).DB))
	for _, statement := range tap.Sent() {
		if regexp.MustCompile(`(ALTER TABLE|UPDATE|INTO|DELETE FROM) data_buckets`).MatchString(statement) {
			t.Errorf("sent %s", statement)
		}
	}
	testkit.Equal(t, "version", db.Text("SELECT MAX(version_id) FROM databucket_version"), "4")
}

func TestRepairsTheVersionTable(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	want := shape(db)
	for _, damage := range [][]string{
		{"DELETE FROM databucket_version"},
		{"DROP TABLE data_buckets"},
		{"DROP TABLE databucket_holds"},
		{"DROP TABLE databucket_receipts"},
		{"CREATE TABLE databucket_locks_new LIKE databucket_locks"},
		{"DROP TABLE data_buckets", "CREATE TABLE data_buckets (" + testkit.Eras["2023"] + ")"},
		{"ALTER TABLE data_buckets DROP INDEX idx_character_expires, ENGINE = MyISAM"},
	} {
		for _, statement := range damage {
			db.Do(statement)
		}
		must(t, migrations.Up(t.Context(), db.DB))
		testkit.Equal(t, "after "+damage[0], shape(db), want)
	}
}

func TestEightProcessesAtOnce(t *testing.T) {
	t.Parallel()
	const variable = "DATABUCKET_TEST_MIGRATE"
	if dsn := os.Getenv(variable); dsn != "" {
		must(t, migrations.Up(t.Context(), testkit.Connect(t, dsn).DB))
		return
	}
	want := shape(testkit.Connect(t, buckettest.DSN(t)))
	for _, db := range []testkit.DB{testkit.Empty(t), testkit.Old(t, "2018", "utf8mb4_general_ci")} {
		errs := make(chan error)
		for range 8 {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestEightProcessesAtOnce$")
			cmd.Env = append(os.Environ(), variable+"="+db.DSN, "DATABUCKET_TEST_DSN="+db.DSN)
			go func() {
				out, err := cmd.CombinedOutput()
				if err != nil {
					err = errors.Join(err, errors.New(string(out)))
				}
				errs <- err
			}()
		}
		for range 8 {
			must(t, <-errs)
		}
		testkit.Equal(t, "shape", shape(db), want)
		testkit.Equal(t, "slots", slots(db), allSlots)
	}
}

func TestAdoptsEachEra(t *testing.T) {
	t.Parallel()
	want := shape(testkit.Connect(t, buckettest.DSN(t)))
	for era := range testkit.Eras {
		for _, collation := range []string{"utf8mb4_unicode_ci", "utf8mb3_general_ci", "latin1_swedish_ci"} {
			t.Run(era+" "+collation, func(t *testing.T) {
				t.Parallel()
				db := testkit.Old(t, era, collation)
				db.Do("INSERT INTO data_buckets (id, `key`, value, expires) VALUES (1, 'flag', 'é ', 0), (90000000000, 'character-42-flag', '7.10', 5), " +
					"(3, NULL, NULL, NULL), (4, NULL, 'x', 0), (5, 'a.b', '', 4294967295)")
				before, texts := checksum(db, "`key`"), collations(db)
				if era != "2018" {
					db.Do("INSERT INTO data_buckets (`key`, character_id, npc_id, bot_id) VALUES ('flag', 9223372036854775807, 0, 0), ('flag', 0, 4294967295, 0), ('flag', 0, 0, 7)")
					before = checksum(db, withPrefix)
				}
				plan, err := migrations.Inspect(t.Context(), db.DB)
				must(t, err)
				testkit.Equal(t, "era", string(plan.Era), era)
				testkit.Equal(t, "has steps and warnings", len(plan.Steps) > 0 && len(plan.Warnings) > 0, true)
				testkit.Equal(t, "tables after Inspect", db.Text("SHOW TABLES"), "data_buckets")

				must(t, migrations.Up(t.Context(), db.DB))
				testkit.Equal(t, "shape", shape(db), want)
				testkit.Equal(t, "collations", collations(db), texts)
				testkit.Equal(t, "checksum", checksum(db, withPrefix), before)
				moved := map[bool]string{true: "flag|42", false: "character-42-flag|0"}[era == "2018"]
				testkit.Equal(t, "the prefixed row", db.Text("SELECT `key`, character_id FROM data_buckets WHERE id = 90000000000"), moved)

				store, err := databucket.Open(t.Context(), db.DSN)
				must(t, err)
				value, _, err := store.Get(t.Context(), databucket.Global(), "flag")
				must(t, errors.Join(err, store.Close()))
				testkit.Equal(t, "value", value, "é ")
			})
		}
	}
}

// prefixCases maps a key of 2018 to its key, character, NPC and bot afterwards.
var prefixCases = [][2]string{
	{"character-42-flag", "flag|42|0|0"}, {"npc-1001-flag", "flag|0|1001|0"}, {"bot-7-flag", "flag|0|0|7"}, {"flag", "flag|0|0|0"},
	{"Character-43-a-b-", "a-b-|43|0|0"}, {"character-1-npc-2-é", "npc-2-é|1|0|0"}, {"bot-1-bot-1-x", "bot-1-x|0|0|1"},
	{"character-18446744073709551615-x", "x|18446744073709551615|0|0"},
	{"character-0-x", "character-0-x|0|0|0"}, {"character-042-flag", "character-042-flag|0|0|0"}, {"character-42-", "character-42-|0|0|0"},
	{"character-42", "character-42|0|0|0"}, {"character-4x-y", "character-4x-y|0|0|0"}, {"npc-kills-1-x", "npc-kills-1-x|0|0|0"},
	{"robot-1-x", "robot-1-x|0|0|0"}, {"character--5-x", "character--5-x|0|0|0"},
}

// The run is cut off after each of its statements in turn, and then repeated.
func TestKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	for _, era := range []string{"2018", "2023"} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			db := testkit.Connect(t, buckettest.DSN(t)) // its lock table stays, being slow to make, and has a test of its own
			want := shape(db)
			var values, rows []string
			for _, c := range prefixCases {
				values = append(values, "('"+c[0]+"')")
				rows = append(rows, map[bool]string{true: c[1], false: c[0] + "|0|0|0"}[era == "2018"])
			}
			begin := func() (*wiretap.Tap, *sql.DB) {
				db.Do("DROP TABLE data_buckets, databucket_holds, databucket_receipts, databucket_version")
				db.Do("CREATE TABLE data_buckets (" + testkit.Eras[era] + ") COLLATE = utf8mb4_general_ci")
				db.Do("INSERT INTO data_buckets (`key`) VALUES " + strings.Join(values, ", "))
				tap := wiretap.New(t, db.DSN)
				return tap, testkit.Connect(t, tap.DSN).DB
			}
			whole, pool := begin()
			must(t, migrations.Up(t.Context(), pool))
			for step, statement := range whole.Sent() {
				if strings.HasPrefix(statement, "SELECT") {
					continue // it leaves what the statement before it left
				}
				tap, pool := begin()
				trap := tap.LoseReply("", step)
				_ = migrations.Up(t.Context(), pool) // it may fail, or may already be done
				testkit.Receive(t, statement, trap.Caught())
				if strings.Contains(db.Text("SHOW TABLES"), "databucket_version") && db.Text("SELECT MAX(version_id) FROM databucket_version") == "4" {
					testkit.Equal(t, "shape when the version was recorded", shape(db), want)
				}

				must(t, migrations.Up(t.Context(), db.DB))
				testkit.Equal(t, "shape after "+statement, shape(db), want)
				testkit.Equal(t, "rows after "+statement, db.Text("SELECT `key`, character_id, npc_id, bot_id FROM data_buckets ORDER BY id"), strings.Join(rows, "\n"))
			}
		})
	}
}

func TestStopsBeforeChangingAnything(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ era, setup, want string }{
		{"2018", "INSERT INTO data_buckets (id, `key`) VALUES (1, 'flag'), (2, 'other'), (3, 'FLAG ')", "id 1 and 3"},
		{"2018", "INSERT INTO data_buckets (id, `key`) VALUES (4, 'character-1-é'), (5, 'Character-1-E'), (6, 'character-2-e')", "id 4 and 5,"},
		{"2018", "INSERT INTO data_buckets (id, `key`) VALUES (7, 'npc-4294967296-x')", `id 7, key "npc-4294967296-x": its npc_id`},
		{"2018", "INSERT INTO data_buckets (id, `key`) VALUES (7, CONCAT('character-', REPEAT('9', 80), '-x'))", "its character_id"},
		{"2018", "INSERT INTO data_buckets (`key`) SELECT n DIV 2 FROM " + testkit.Numbers(3), "and more"},
		{"2018", "ALTER TABLE data_buckets ADD UNIQUE INDEX mine (`key`)", `"mine"`},
		{"2023", "INSERT INTO data_buckets (id, `key`, character_id) VALUES (8, 'k\x1b', -1)", `id 8, key "k\x1b": its character_id`},
		{"late 2024", "INSERT INTO data_buckets (id, `key`, bot_id) VALUES (9, 'k', 4294967296)", "its bot_id"},
		{"January 2025", "INSERT INTO data_buckets (id, `key`, account_id) VALUES (9, 'k', -1)", "its account_id"},
		{"2023", "ALTER TABLE data_buckets DROP value", "no value column"},
	} {
		db := testkit.Old(t, c.era, "utf8mb4_general_ci")
		db.Do(c.setup)
		state := func() string {
			return db.Text("SHOW TABLES") + db.Text("SHOW CREATE TABLE data_buckets") + db.Text("CHECKSUM TABLE data_buckets")
		}
		before := state()
		testkit.Fails(t, migrations.Up(t.Context(), db.DB), c.want)
		testkit.Equal(t, "database", state(), before)
	}
}

// DATABUCKET_TEST_LARGE=1 makes this a million rows.
func TestAdoptsALargeTable(t *testing.T) {
	t.Parallel()
	digits, rows := 5, "50000"
	if os.Getenv("DATABUCKET_TEST_LARGE") != "" {
		digits, rows = 6, "1000000"
	}
	db := testkit.Old(t, "2018", "utf8mb4_general_ci")
	db.Do("INSERT INTO data_buckets (id, `key`, value, expires) SELECT 1 + 7 * n, CONCAT(ELT(1 + n % 4, '', 'character-', 'npc-', 'bot-'), " +
		"1 + n DIV 100, '-flag', n % 100), n, n % 3 FROM " + testkit.Numbers(digits) + " WHERE n < " + rows + " ORDER BY n")
	before := checksum(db, "`key`")
	must(t, migrations.Up(t.Context(), db.DB))
	testkit.Equal(t, "checksum", checksum(db, withPrefix), before)
	testkit.Equal(t, "4 times the rows with no owner", db.Text("SELECT 4 * COUNT(*) FROM data_buckets WHERE character_id + npc_id + bot_id = 0"), rows)
}
