package migrations_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/dbserver"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
	"github.com/databucket/databucket/migrations"
)

// A refusingConnector has the server answer GET_LOCK with an error, as Percona's cluster does.
type refusingConnector struct{ driver.Connector }

type session interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

type refusingSession struct{ session }

func (c refusingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return refusingSession{conn.(session)}, nil
}

func (s refusingSession) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if strings.Contains(query, "GET_LOCK") {
		query = "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1105, MESSAGE_TEXT = 'GET_LOCK is not allowed'"
	}
	return s.session.QueryContext(ctx, query, args)
}

// withoutGetLock returns a pool of one connection.
func withoutGetLock(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	cfg, err := mysql.ParseDSN(dsn)
	must(t, err)
	connector, err := mysql.NewConnector(cfg)
	must(t, err)
	db := sql.OpenDB(refusingConnector{connector})
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func upAtOnce(ctx context.Context, pools []*sql.DB) error {
	errs := make([]error, len(pools))
	var wg sync.WaitGroup
	for i, pool := range pools {
		wg.Go(func() { errs[i] = migrations.Up(ctx, pool) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// of2018 returns a table whose one key would lose both prefixes if it were moved twice.
func of2018(db testkit.DB) testkit.DB {
	db.Do("CREATE TABLE data_buckets (" + testkit.Eras["2018"] + ") COLLATE = utf8mb4_general_ci")
	db.Do("INSERT INTO data_buckets (`key`) VALUES ('character-1-npc-2-x')")
	return db
}

// wantUpgraded checks a database that of2018 made.
func wantUpgraded(t *testing.T, db testkit.DB, wantShape string) {
	t.Helper()
	testkit.Equal(t, "the lock's holder", db.Text("SELECT holder FROM databucket_migration_lock"), "0")
	db.Do("DROP TABLE databucket_migration_lock")
	testkit.Equal(t, "shape", shape(db), wantShape)
	testkit.Equal(t, "slots", slots(db), allSlots)
	testkit.Equal(t, "row", db.Text("SELECT `key`, character_id, npc_id FROM data_buckets"), "npc-2-x|1|0")
}

func TestEightRunsAtOnceWithoutGetLock(t *testing.T) {
	t.Parallel()
	db := of2018(testkit.Empty(t))
	var pools []*sql.DB
	for range 8 {
		pools = append(pools, withoutGetLock(t, db.DSN))
	}
	must(t, upAtOnce(t.Context(), pools))
	wantUpgraded(t, db, shape(testkit.Connect(t, buckettest.DSN(t))))
}

const expireLock = "UPDATE databucket_migration_lock SET expires = UNIX_TIMESTAMP() - 1"

func TestARunWaitsForTheLockUntilItExpires(t *testing.T) {
	t.Parallel()
	db := of2018(testkit.Empty(t))
	killed := wiretap.New(t, db.DSN)
	killed.LoseReply("ALTER TABLE", 0)
	testkit.Fails(t, migrations.Up(t.Context(), withoutGetLock(t, killed.DSN)))
	db.Do("UPDATE databucket_migration_lock SET expires = expires + 3600")

	tap := wiretap.New(t, db.DSN)
	first, second := tap.HoldReply("expires < UNIX_TIMESTAMP()"), tap.HoldRequest("expires < UNIX_TIMESTAMP()")
	pool, done := withoutGetLock(t, tap.DSN), make(chan error, 2)
	go func() { done <- migrations.Up(t.Context(), pool) }()
	testkit.Receive(t, "the statement", first.Caught())
	first.Release()
	testkit.Receive(t, "a second look at the lock", second.Caught())
	db.Do(expireLock)
	second.Release()
	must(t, testkit.Receive(t, "the run", done))
	wantUpgraded(t, db, shape(testkit.Connect(t, buckettest.DSN(t))))
}

// A slow run loses the lock with one statement under way, and a second run does all the work.
func TestARunThatLosesTheLockStartsAgain(t *testing.T) {
	t.Parallel()
	want := shape(testkit.Connect(t, buckettest.DSN(t)))
	for _, slow := range []string{
		"information_schema.statistics", "CREATE TABLE IF NOT EXISTS databucket_upgrade", "ALTER TABLE", "SET character_id",
		"ADD UNIQUE INDEX", "DROP TABLE", "CREATE TABLE IF NOT EXISTS databucket_locks", "(65535)", "RENAME",
		"CREATE TABLE IF NOT EXISTS databucket_holds",
	} {
		t.Run(slow, func(t *testing.T) {
			t.Parallel()
			db := of2018(testkit.Empty(t))
			tap := wiretap.New(t, db.DSN)
			trap, pool, done := tap.HoldRequest(slow), withoutGetLock(t, tap.DSN), make(chan error, 2)
			go func() { done <- migrations.Up(t.Context(), pool) }()
			testkit.Receive(t, "the statement", trap.Caught())
			db.Do(expireLock)
			must(t, migrations.Up(t.Context(), withoutGetLock(t, db.DSN)))
			trap.Release()
			must(t, testkit.Receive(t, "the run", done))
			wantUpgraded(t, db, want)
		})
	}
}

// The run that takes over has planned an ALTER which the slow run then makes first.
func TestARunThatTakesOverStartsAgain(t *testing.T) {
	t.Parallel()
	db := of2018(testkit.Empty(t))
	done := make(chan error, 2)
	start := func() (*wiretap.Tap, *wiretap.Trap) {
		tap := wiretap.New(t, db.DSN)
		trap, pool := tap.HoldRequest("ALTER TABLE"), withoutGetLock(t, tap.DSN)
		go func() { done <- migrations.Up(t.Context(), pool) }()
		testkit.Receive(t, "the statement", trap.Caught())
		return tap, trap
	}
	slowTap, slow := start()
	db.Do(expireLock)
	_, next := start()
	waiting := slowTap.HoldRequest("INSERT IGNORE")
	slow.Release()
	testkit.Receive(t, "the statement", waiting.Caught())
	next.Release()
	must(t, testkit.Receive(t, "the run", done))
	waiting.Release()
	must(t, testkit.Receive(t, "the run", done))
	wantUpgraded(t, db, shape(testkit.Connect(t, buckettest.DSN(t))))
}

func TestAFailedRunFreesTheLock(t *testing.T) {
	t.Parallel()
	db := of2018(testkit.Empty(t))
	db.Do("INSERT INTO data_buckets (`key`) VALUES ('npc-4294967296-x')")
	testkit.Fails(t, migrations.Up(t.Context(), withoutGetLock(t, db.DSN)), "nothing was changed")
	testkit.Equal(t, "the lock's holder", db.Text("SELECT holder FROM databucket_migration_lock"), "0")
}

func TestRunsFromTwoNodesOfACluster(t *testing.T) {
	t.Parallel()
	if os.Getenv("DATABUCKET_TEST_CLUSTER") == "" {
		t.Skip("it starts a cluster: run `make test-cluster`")
	}
	nodes, err := dbserver.StartCluster(t.Context(), 2)
	must(t, err)
	for _, node := range nodes {
		t.Cleanup(func() { must(t, node.Stop()) })
	}
	want := shape(testkit.Connect(t, buckettest.DSN(t)))
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		// These settings make the database and its table reach the other node before its runs begin.
		fresh := "?group_replication_consistency='BEFORE'"
		if testkit.Connect(t, nodes[0].DSN()).IsMariaDB() {
			fresh = "?wsrep_sync_wait=15"
		}
		testkit.Connect(t, nodes[0].DSN()+fresh).Do("CREATE DATABASE " + name)
		db := of2018(testkit.Connect(t, nodes[0].DSN()+name+fresh))
		testkit.Connect(t, nodes[1].DSN()+fresh).Do("SELECT * FROM " + name + ".data_buckets")
		var pools []*sql.DB
		for i := range 4 {
			pools = append(pools, testkit.Connect(t, nodes[i%2].DSN()+name).DB)
		}
		must(t, upAtOnce(t.Context(), pools))
		wantUpgraded(t, testkit.Connect(t, db.DSN), want)
	}

	// An account that may not have the lock's table can still migrate from one node.
	admin := testkit.Connect(t, nodes[0].DSN()+"a")
	admin.Do("CREATE USER migrator@'127.0.0.1' IDENTIFIED BY 'secret'")
	for table := range strings.Lines(admin.Text("SHOW TABLES")) {
		admin.Do("GRANT ALL ON " + table + " TO migrator@'127.0.0.1'")
	}
	admin.Do("DROP TABLE databucket_holds")
	must(t, migrations.Up(t.Context(), testkit.Connect(t, "migrator:secret@tcp("+nodes[0].Addr+")/a").DB))
	testkit.Equal(t, "shape", shape(admin), want)
}
