package layout_test

import (
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestKeyCollation(t *testing.T) {
	db := testkit.Connect(t, buckettest.DSN(t))
	for _, step := range []struct{ change, want string }{
		{"DO 0", "utf8mb4_general_ci"},
		{"ALTER TABLE data_buckets MODIFY `key` varchar(100) CHARACTER SET latin1 COLLATE latin1_bin", "latin1_bin"},
		{"ALTER TABLE data_buckets MODIFY `key` varbinary(100)", "binary"},
		{"DROP TABLE data_buckets", ""},
	} {
		db.Do(step.change)
		got, err := layout.KeyCollation(t.Context(), sqlx.NewDb(db.DB, "mysql"))
		testkit.Must(t, err)
		testkit.Equal(t, "collation", got, step.want)
	}
}
