package migrations_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
	"github.com/databucket/databucket/migrations"
)

const allSlots = "65536|0|65535"

// slots sums up the lock table, or says that there is none.
func slots(db testkit.DB) string {
	if db.Text(`SHOW TABLES LIKE 'databucket\_locks'`) == "" {
		return "no table"
	}
	return db.Text("SELECT COUNT(*), MIN(slot), MAX(slot) FROM databucket_locks")
}

func lostRows(t *testing.T, db testkit.DB) int {
	t.Helper()
	plan, err := migrations.Inspect(t.Context(), db.DB)
	must(t, err)
	return plan.LostLockRows
}

// Each run is killed one statement later in its work than the last, and resumes what that left.
func TestTheLockTableIsWholeOrAbsentWhereverARunIsKilled(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	want := shape(db)
	db.Do("DROP TABLE databucket_locks")
	kill := func(statement string, skip int, wantSlots string) {
		t.Helper()
		tap := wiretap.New(t, db.DSN)
		trap := tap.LoseReply(statement, skip)
		testkit.Fails(t, migrations.Up(t.Context(), testkit.Connect(t, tap.DSN).DB))
		testkit.Receive(t, statement, trap.Caught())
		testkit.Equal(t, "slots after "+statement, slots(db), wantSlots)
		testkit.Equal(t, "version", db.Text("SELECT MAX(version_id) FROM databucket_version"), "3")
	}
	kill("CREATE TABLE IF NOT EXISTS databucket_locks", 0, "no table")
	kill("SELECT slot", 0, "no table")
	kill("INSERT IGNORE", 0, "no table")
	kill("INSERT IGNORE", 7, "no table")
	kill("(65535)", 0, "no table")
	kill("RENAME", 0, allSlots)
	must(t, migrations.Up(t.Context(), db.DB))
	testkit.Equal(t, "shape", shape(db), want)
	testkit.Equal(t, "slots", slots(db), allSlots)
}

func TestLostSlotsComeBackWhileZonesLockOthers(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	testkit.Equal(t, "lost at first", lostRows(t, db), 0)
	db.Do("DELETE FROM databucket_locks WHERE slot IN (0, 7, 9, 65535)")
	testkit.Equal(t, "lost", lostRows(t, db), 4)

	zone, err := db.BeginTx(t.Context(), nil)
	must(t, err)
	defer zone.Rollback() //nolint:errcheck // it only keeps locks
	for _, slot := range []int{1, 8, 65534} {
		must(t, zone.QueryRowContext(t.Context(), "SELECT slot FROM databucket_locks WHERE slot = ? FOR UPDATE", slot).Scan(&slot))
	}
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	must(t, migrations.Up(ctx, db.DB))
	testkit.Equal(t, "slots", slots(db), allSlots)
	must(t, migrations.Up(ctx, db.DB))
}

func TestTheLockTableNeedsFewGrantsAndSuitsAStatementBinlog(t *testing.T) {
	t.Parallel()
	admin := testkit.Connect(t, testkit.Private(t, "--log-bin=binlog", "--server-id=1", "--binlog-format=STATEMENT", "--max-allowed-packet=64K"))
	admin.Do("CREATE USER migrator@'127.0.0.1' IDENTIFIED BY 'secret'")
	for table, privileges := range map[string]string{
		"data_buckets": "SELECT", "databucket_holds": "SELECT", "databucket_receipts": "SELECT", "databucket_version": "SELECT, INSERT, DELETE",
		"databucket_locks": "SELECT, INSERT, CREATE", "databucket_locks_new": "SELECT, INSERT, CREATE, ALTER, DROP",
	} {
		admin.Do(fmt.Sprintf("GRANT %s ON %s TO migrator@'127.0.0.1'", privileges, table))
	}
	cfg, err := mysql.ParseDSN(admin.DSN)
	must(t, err)
	cfg.User, cfg.Passwd = "migrator", "secret"
	migrator := testkit.Connect(t, cfg.FormatDSN())

	admin.Do("TRUNCATE TABLE databucket_locks")
	testkit.Equal(t, "lost", lostRows(t, migrator), 65536)
	must(t, migrations.Up(t.Context(), migrator.DB))
	testkit.Equal(t, "slots after TRUNCATE", slots(admin), allSlots)
	admin.Do("DROP TABLE databucket_locks")
	must(t, migrations.Up(t.Context(), migrator.DB))
	testkit.Equal(t, "slots after DROP", slots(admin), allSlots)
}
