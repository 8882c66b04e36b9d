package sqlconn_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

func TestExamineNamesARemedyThatWorks(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	isolation := "transaction_isolation"
	if db.Text("SHOW VARIABLES LIKE 'transaction_isolation'") == "" {
		isolation = "tx_isolation"
	}
	const strict = "sql_mode='STRICT_ALL_TABLES'"
	for option, remedy := range map[string]string{
		"autocommit=0": "autocommit=1",
		"sql_mode=''":  strict,
		"sql_mode='STRICT_ALL_TABLES,HIGH_NOT_PRECEDENCE'": strict,
		isolation + "='READ-UNCOMMITTED'":                  isolation + "='READ-COMMITTED'",
		"charset=gbk":                                      "charset=utf8mb4",
		"charset=utf8":                                     "charset=utf8mb4",
		"unique_checks=0":                                  "unique_checks=1",
		"max_sort_length=64":                               "max_sort_length=1024",
		"sql_select_limit=0":                               "sql_select_limit=18446744073709551615",
		"sql_select_limit=1000":                            "sql_select_limit=18446744073709551615",
	} {
		_, err := borrow(t, testkit.WithParams(db.DSN, option), 1, time.Minute).Examine(t.Context())
		testkit.Is(t, err, sqlconn.ErrUnsafe, remedy)
		testkit.Equal(t, "an outage", sqlconn.Unavailable(err), false)
		examined(t, testkit.WithParams(db.DSN, remedy), 1, time.Minute)
	}
	_, err := borrow(t, testkit.WithParams(db.DSN, "character_set_results=latin1"), 1, time.Minute).Examine(t.Context())
	testkit.Is(t, err, sqlconn.ErrUnsafe, "no character_set options")
}

func TestExamineAcceptsWhatIsOnlyUnusual(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	for _, options := range []string{
		"interpolateParams=true&sql_mode='STRICT_ALL_TABLES'&autocommit=1&innodb_lock_wait_timeout=3&lock_wait_timeout=3&rejectReadOnly=true",
		"sql_mode='TRADITIONAL,ANSI,NO_BACKSLASH_ESCAPES'", "charset=latin1", "collation=utf8mb4_bin", "lc_messages='ja_JP'",
		"parseTime=true&columnsWithAlias=true&clientFoundRows=true&multiStatements=true",
	} {
		testkit.Equal(t, options, text(t, examined(t, testkit.WithParams(dsn, options), 1, time.Minute).NewClient(), "SELECT 7"), "7")
	}
}

func TestExamineDescribesTheServerAfterAnOutage(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	tap := wiretap.New(t, db.DSN)
	pool := borrow(t, tap.DSN, 0, time.Minute)
	tap.SetDown(true)
	_, err := pool.Examine(t.Context())
	testkit.Fails(t, err, "refused")
	testkit.Equal(t, "unsafe", errors.Is(err, sqlconn.ErrUnsafe), false)

	tap.SetDown(false)
	server, err := pool.Examine(t.Context())
	testkit.Must(t, err)
	_, skipErr := db.ExecContext(t.Context(), "SELECT id FROM data_buckets FOR UPDATE SKIP LOCKED")
	testkit.Equal(t, "MaxPacket", fmt.Sprint(server.MaxPacket), db.Text("SELECT @@max_allowed_packet"))
	testkit.Equal(t, "server", server, sqlconn.Server{
		Name: "the pool given to New", Version: db.Text("SELECT @@version"), Charset: "utf8mb4", MaxPacket: server.MaxPacket,
		ReadCommitted: true, SkipLocked: skipErr == nil, Borrowed: true,
	})
}

func TestEachOfACallersConnectionsIsChecked(t *testing.T) {
	t.Parallel()
	pool := examined(t, buckettest.DSN(t), 2, time.Minute)
	checked, err := pool.DB().Conn(t.Context())
	testkit.Must(t, err)
	defer checked.Close()
	_, err = pool.DB().ExecContext(t.Context(), "SET autocommit = 0")
	testkit.Must(t, err)
	err = exec(t.Context(), pool.NewClient(), "DELETE FROM data_buckets")
	testkit.Is(t, err, sqlconn.ErrUnsafe, "autocommit=1")
	testkit.Equal(t, "unknown", errors.Is(err, sqlconn.ErrUnknownOutcome), false)
}

func TestATransactionLeavesTheCallersSessionAsItWas(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	db.Do("CREATE TABLE counter (n int)")
	db.Do("INSERT INTO counter VALUES (0)")
	tap := wiretap.New(t, testkit.WithParams(db.DSN, "completion_type='CHAIN'"))
	pool := examined(t, tap.DSN, 1, time.Minute)
	c := pool.NewClient()
	const count = "SELECT n FROM counter"
	testkit.Must(t, c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
		testkit.Equal(t, "before", text(t, tx, count), "0")
		db.Do(increment)
		testkit.Equal(t, "what another has committed", text(t, tx, count), "1")
		return tx.Commit(t.Context())
	}))
	testkit.Must(t, exec(t.Context(), c, increment))
	testkit.Equal(t, "a lone write after the commit", db.Text(count), "2")

	tx, err := pool.DB().BeginTx(t.Context(), nil)
	testkit.Must(t, err)
	var before, after int
	testkit.Must(t, tx.QueryRowContext(t.Context(), count).Scan(&before))
	db.Do(increment)
	testkit.Must(t, errors.Join(tx.QueryRowContext(t.Context(), count).Scan(&after), tx.Rollback()))
	testkit.Equal(t, "the caller's repeatable read", after, before)
}

func TestAPoolThatIsNotExaminedSendsOnlyWhatItIsGiven(t *testing.T) {
	t.Parallel()
	tap := wiretap.New(t, buckettest.DSN(t))
	c := borrow(t, tap.DSN, 1, time.Minute).NewClient()
	usual := text(t, c, "SELECT @@wait_timeout")
	testkit.Must(t, c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
		tx.LimitSilence(t.Context())
		testkit.Equal(t, "silence", text(t, tx, "SELECT @@wait_timeout"), usual)
		return tx.Commit(t.Context())
	}))
	testkit.Equal(t, "sent", strings.Join(tap.Sent(), "; "), "SELECT @@wait_timeout; START TRANSACTION; SELECT @@wait_timeout; COMMIT")
}

func TestClosedConnectionsAreForgotten(t *testing.T) {
	t.Parallel()
	pool := examined(t, buckettest.DSN(t), 0, time.Minute) // which keeps no idle connection
	for range 60 {
		text(t, pool.NewClient(), "SELECT 1")
	}
	if n := pool.Guests(); n > 25 {
		t.Fatalf("%d connections are remembered", n)
	}
}
