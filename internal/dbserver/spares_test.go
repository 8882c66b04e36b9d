package dbserver_test

import (
	"testing"

	"github.com/databucket/databucket/internal/dbserver"
	"github.com/databucket/databucket/internal/testkit"
)

func TestSparesAreAsGoodAsNewAndAreRemoved(t *testing.T) {
	admin := testkit.Connect(t, testkit.Private(t))
	before := admin.Text("SHOW DATABASES")
	remove := dbserver.KeepSpares()
	var want string
	for _, damage := range []string{
		"DO 0",
		"DELETE FROM databucket_locks WHERE slot = 7",
		"UPDATE databucket_locks SET writes = 1 WHERE slot = 7",
		"ALTER TABLE databucket_locks ADD extra int",
		"CREATE TRIGGER watching BEFORE UPDATE ON databucket_locks FOR EACH ROW SET @seen = 1",
		"DROP TABLE databucket_locks",
		"DO 0",
	} {
		scratch, err := dbserver.NewMigrated(t.Context(), admin.DSN)
		testkit.Must(t, err)
		db := testkit.Connect(t, scratch.DSN)
		got := db.Text("SHOW CREATE TABLE databucket_locks") + db.Text("SELECT COUNT(*), SUM(writes) FROM databucket_locks") + db.Text("SHOW TRIGGERS")
		if want == "" {
			want = got
		}
		testkit.Equal(t, "the lock table", got, want)
		db.Do(damage)
		testkit.Must(t, scratch.Drop())
	}
	testkit.Equal(t, "spares", admin.Text(`SELECT COUNT(*) FROM information_schema.tables WHERE table_name LIKE 'spare\_%'`), "1")
	testkit.Must(t, remove())
	testkit.Equal(t, "databases", admin.Text("SHOW DATABASES"), before)
}
