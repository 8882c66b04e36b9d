package sqlconn_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
)

func signal(state string, number int) string {
	return fmt.Sprintf("SIGNAL SQLSTATE '%s' SET MYSQL_ERRNO = %d", state, number)
}

func TestOnlyKnownRefusalsAreDefinite(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	db.Do("CREATE TABLE numbers (n tinyint PRIMARY KEY CHECK (n <> 7), name varchar(2) CHARACTER SET latin1 NOT NULL)")
	db.Do("INSERT INTO numbers VALUES (1, 'a'), (2, 'b')")
	c := dialed(t, testkit.WithParams(db.DSN, "lc_messages='de_DE'"), 1, time.Minute).NewClient()
	for wantUnknown, queries := range map[bool][]string{
		true: {
			signal("HY000", 1907), signal("HY000", 9001), signal("HY000", 64000), signal("HY000", 1105), signal("HY000", 1180),
			signal("HY000", 2013), signal("HY000", 3100), signal("70100", 1317), signal("70100", 1927), signal("70100", 1969),
			signal("08S01", 1053), signal("08S01", 1160), signal("40003", 64000),
		},
		false: {
			signal("45000", 1907), signal("45000", 2013), signal("45000", 64000), "SIGNAL SQLSTATE 'ZZ001'",
			signal("HY000", 1021), signal("HY000", 1114), signal("HY000", 1449), signal("42000", 1142), signal("HY000", 1290),
			"NONSENSE", "DELETE FROM absent", "UPDATE numbers SET absent = 1", "UPDATE numbers FORCE INDEX (absent) SET n = 1",
			"INSERT INTO numbers VALUES (1, 'a')", "INSERT INTO numbers VALUES (7, 'a')", "INSERT INTO numbers VALUES (999, 'a')",
			"INSERT INTO numbers VALUES (3, NULL)", "INSERT INTO numbers VALUES (3, 'long')", "INSERT INTO numbers (n) VALUES (3)",
			"INSERT INTO numbers VALUES (3, '\U0001F5E1')",
			"INSERT INTO numbers VALUES ('x', 'a')", "SET @n = (SELECT n FROM numbers)", "CREATE TABLE numbers (n int)",
			"DROP TRIGGER absent",
		},
	} {
		for _, query := range queries {
			err := exec(t.Context(), c, query)
			testkit.Fails(t, err)
			testkit.Equal(t, "unknown after "+err.Error(), errors.Is(err, sqlconn.ErrUnknownOutcome), wantUnknown)
		}
	}

	// Before its COMMIT a transaction is rolled back, whatever went wrong.
	err := c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
		_, _ = tx.Exec(t.Context(), signal("HY000", 1907))
		return tx.Commit(t.Context())
	})
	testkit.Equal(t, "definite", sqlconn.ServerError(err, 1907) && !errors.Is(err, sqlconn.ErrUnknownOutcome), true)
}

func TestALostCertificationIsKnownInAnyLanguage(t *testing.T) {
	t.Parallel()
	c := dialed(t, buckettest.DSN(t), 1, time.Minute).NewClient()
	for message, wantRuns := range map[string]int{"Fehler 149 beim COMMIT": 2, "Fehler 1490 beim COMMIT": 1} {
		runs := 0
		_ = c.Transact(t.Context(), func(tx *sqlconn.Tx) (err error) {
			if runs++; runs == 1 {
				_, err = tx.Exec(t.Context(), signal("HY000", 1180)+", MESSAGE_TEXT = ?", message)
			}
			return err
		})
		testkit.Equal(t, "runs after "+message, runs, wantRuns)
	}
}
