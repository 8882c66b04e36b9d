package sqlconn_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/internal/dbserver"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

// twins are two servers with the same server_id, accounts and tables. Nothing is
// copied between them, so each answer shows who gave it.
type twins struct{ a, b *dbserver.Server }

const who = "SELECT name FROM who LIMIT 1"

func startTwins(t *testing.T) (tw twins) {
	testkit.NeedProgram(t)
	for name, server := range map[string]**dbserver.Server{"a": &tw.a, "b": &tw.b} {
		s, err := dbserver.StartQuick(t.Context(), "--server-id=7")
		testkit.Must(t, err)
		t.Cleanup(func() { testkit.Must(t, s.Stop()) })
		testkit.Must(t, s.Exec(t.Context(), "CREATE DATABASE game", "USE game",
			"CREATE TABLE who (name text)", "INSERT INTO who VALUES ('"+name+"'), ('"+name+"')",
			"CREATE TABLE counter (n int)", "INSERT INTO counter VALUES (0)",
			"CREATE TRIGGER audit AFTER UPDATE ON counter FOR EACH ROW SET @audited = 1",
			"CREATE USER zone@'127.0.0.1' IDENTIFIED BY 'secret'", "GRANT ALL ON game.* TO zone@'127.0.0.1'",
			"CREATE USER boss@'127.0.0.1' IDENTIFIED BY 'secret'", "GRANT ALL ON *.* TO boss@'127.0.0.1'"))
		*server = s
	}
	return tw
}

func (tw twins) dsn(user string) string { return user + ":secret@tcp(" + tw.a.Addr + ")/game" }

// setWritable makes the others read-only.
func (tw twins) setWritable(t *testing.T, a, b bool) {
	t.Helper()
	setting := map[bool]string{true: "SET GLOBAL read_only = OFF", false: "SET GLOBAL read_only = ON"}
	testkit.Must(t, errors.Join(tw.a.Exec(t.Context(), setting[a]), tw.b.Exec(t.Context(), setting[b])))
}

func (tw twins) counts(t *testing.T) string {
	t.Helper()
	const count = "SELECT n FROM game.counter"
	return testkit.Connect(t, tw.a.DSN()).Text(count) + " " + testkit.Connect(t, tw.b.DSN()).Text(count)
}

// A moving is a pool of four connections, whose address can be moved.
type moving struct {
	twins
	t    *testing.T
	pool *sqlconn.Pool
	c    *sqlconn.Client
	tap  *wiretap.Tap
}

func (tw twins) open(t *testing.T, open opener, user string) moving {
	t.Helper()
	tw.setWritable(t, true, true)
	for _, s := range []*dbserver.Server{tw.a, tw.b} {
		testkit.Must(t, s.Exec(t.Context(), "UPDATE game.counter SET n = 0"))
	}
	m := moving{twins: tw, t: t, tap: wiretap.New(t, testkit.WithParams(tw.dsn(user), "interpolateParams=true"))}
	m.pool = open(t, m.tap.DSN, 4, time.Minute)
	m.c = m.pool.NewClient()
	return m
}

// answers asks on n connections at once who their server is.
func answers(ctx context.Context, c *sqlconn.Client, n int) (all string, err error) {
	if n == 0 {
		return "", nil
	}
	err = c.Transact(ctx, func(tx *sqlconn.Tx) error {
		others, err := answers(ctx, c, n-1)
		if err != nil {
			return err
		}
		names, err := sqlconn.Select[string](ctx, tx, who)
		all = others + strings.Join(names, "")
		return err
	})
	return all, err
}

func (m moving) want(all string) {
	m.t.Helper()
	got, err := answers(m.t.Context(), m.c, len(all))
	testkit.Must(m.t, err)
	testkit.Equal(m.t, "servers", got, all)
}

// meet moves the address, and has the pool open a connection beside its one other.
func (m moving) meet(s *dbserver.Server, name string) {
	m.t.Helper()
	m.tap.Redirect(s.Addr)
	m.want(name)
}

// held starts a call, and returns once the trap has it.
func (m moving) held(trap *wiretap.Trap, call func() error) (finish func() error) {
	m.t.Helper()
	done := start(call)
	testkit.Receive(m.t, "the statement", trap.Caught())
	return func() error {
		trap.Release()
		return testkit.Receive(m.t, "the call", done)
	}
}

// A careless connection passes on its statements, but not the pool's questions.
type careless struct {
	driver.Conn
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

type carelessConnector struct{ driver.Connector }

func (c carelessConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &careless{conn, conn.(driver.ConnPrepareContext), conn.(driver.ExecerContext), conn.(driver.QueryerContext)}, nil
}

func wrapped(t *testing.T, dsn string, conns int, timeout time.Duration) *sqlconn.Pool {
	t.Helper()
	wrap := func(c driver.Connector) driver.Connector { return carelessConnector{c} }
	return dialPool(t, sqlconn.Config{DSN: dsn, MaxConns: conns, Timeout: timeout, Wrap: wrap})
}

const increment = "UPDATE counter SET n = LAST_INSERT_ID(n + 1)"

// The cases take turns, because they share two servers and their global settings.
func TestAPoolAndItsPrimary(t *testing.T) {
	t.Parallel()
	tw := startTwins(t)
	for name, test := range map[string]func(moving){
		"a new primary retires every connection, and so does going back": switchesAndSwitchesBack,
		"a read in flight is repeated":                                   repeatsAReadInFlight,
		"a prepared read leaves the old primary":                         movesAPreparedRead,
		"a write in flight keeps its outcome":                            keepsAWritesOutcome,
		"a commit in flight keeps its outcome":                           keepsACommitsOutcome,
		"an open transaction runs again":                                 repeatsAnOpenTransaction,
		"a stream that has no row yet begins again":                      repeatsAStream,
		"a stream that has given a row fails":                            failsAStream,
	} {
		for kind, open := range map[string]opener{"dialed": dialed, "wrapped": wrapped, "borrowed": examined} {
			t.Run(name+"/"+kind, func(t *testing.T) { test(tw.open(t, open, "zone")) })
		}
	}
	for name, test := range map[string]func(*testing.T, twins, opener){
		"a refused write finds the new primary":   followsARefusedWrite,
		"read_only binds every account":           stopsAPrivilegedAccount,
		"a replica in turns is never asked":       skipsAReplica,
		"a replica alone is refused":              refusesAReplica,
		"a pool on a replica moves to a primary":  leavesAReplica,
		"a server that has restarted is the same": survivesARestart,
	} {
		for kind, open := range bothKinds {
			t.Run(name+"/"+kind, func(t *testing.T) { test(t, tw, open) })
		}
	}
	t.Run("a caller's own old connections do not lead back", func(t *testing.T) { ignoresStragglers(tw.open(t, examined, "zone")) })
	t.Run("a reader follows within a lifetime", func(t *testing.T) {
		m := tw.open(t, func(t *testing.T, dsn string, _ int, timeout time.Duration) *sqlconn.Pool {
			return dialPool(t, sqlconn.Config{DSN: dsn, Timeout: timeout, Lifetime: 200 * time.Millisecond})
		}, "zone")
		m.want("a")
		m.tap.Redirect(tw.b.Addr)
		testkit.Await(t, "the new primary", func() bool { return text(t, m.c, who) == "b" })
	})
	t.Run("a reader on a caller's pool follows within a lifetime", func(t *testing.T) {
		m := tw.open(t, examined, "zone")
		tw.setWritable(t, false, true)
		m.tap.Redirect(tw.b.Addr)
		m.want("a")
		m.pool.AgeGuests()
		m.want("b")
	})
}

func switchesAndSwitchesBack(m moving) {
	m.want("aa")
	m.setWritable(m.t, false, true)
	m.tap.Redirect(m.b.Addr)
	m.want("bbb")
	m.setWritable(m.t, true, false)
	m.tap.Redirect(m.a.Addr)
	m.want("aaaa")
}

func repeatsAReadInFlight(m moving) {
	var names []string
	finish := m.held(m.tap.HoldReply(who), func() error { return m.c.SelectContext(m.t.Context(), &names, who) })
	m.meet(m.b, "b")
	testkit.Must(m.t, finish())
	testkit.Equal(m.t, "the answer", strings.Join(names, ""), "b")
}

func movesAPreparedRead(m moving) {
	prepared := m.pool.Prepare(who, time.Now, slog.New(slog.DiscardHandler))
	g := sqlconn.Gatherer[int, string]{One: func(r sqlconn.Reader, _ int) (name string, err error) {
		err = prepared.Each(r, func(rows *sql.Rows) error { return rows.Scan(&name) })
		return name, err
	}}
	var name string
	read := func() (err error) {
		name, err = g.Get(m.t.Context(), m.c, 0)
		return err
	}
	testkit.Must(m.t, read())
	finish := m.held(m.tap.HoldReply(""), read)
	m.meet(m.b, "b")
	testkit.Must(m.t, finish())
	testkit.Equal(m.t, "the answer", name, "b")
}

func keepsAWritesOutcome(m moving) {
	var result sqlconn.Result
	finish := m.held(m.tap.HoldReply("UPDATE"), func() (err error) {
		result, err = m.c.Exec(m.t.Context(), sqlconn.Statement{Query: increment, SetsID: true})
		return err
	})
	m.meet(m.b, "b")
	testkit.Must(m.t, finish())
	testkit.Equal(m.t, "result", result, sqlconn.Result{Rows: 1, ID: 1})
	testkit.Equal(m.t, "counts", m.counts(m.t), "1 0")
}

func incrementInATransaction(ctx context.Context, c *sqlconn.Client, beforeCommit func()) error {
	return c.Transact(ctx, func(tx *sqlconn.Tx) error {
		_, _ = tx.Exec(ctx, increment) // Commit reports it
		beforeCommit()
		return tx.Commit(ctx)
	})
}

func keepsACommitsOutcome(m moving) {
	finish := m.held(m.tap.HoldReply("COMMIT"), func() error { return incrementInATransaction(m.t.Context(), m.c, func() {}) })
	m.meet(m.b, "b")
	testkit.Must(m.t, finish())
	testkit.Equal(m.t, "counts", m.counts(m.t), "1 0")
}

func repeatsAnOpenTransaction(m moving) {
	testkit.Must(m.t, incrementInATransaction(m.t.Context(), m.c, func() { m.meet(m.b, "b") }))
	testkit.Equal(m.t, "counts", m.counts(m.t), "0 1")
}

func (m moving) stream(afterRow func()) (all string, err error) {
	err = m.c.Stream(m.t.Context(), func(rows *sql.Rows) (bool, error) {
		var name string
		err := rows.Scan(&name)
		all += name
		afterRow()
		return true, err
	}, "SELECT name FROM who ORDER BY name")
	return all, err
}

func repeatsAStream(m moving) {
	var all string
	finish := m.held(m.tap.HoldReply("ORDER BY"), func() (err error) {
		all, err = m.stream(func() {})
		return err
	})
	m.meet(m.b, "b")
	testkit.Must(m.t, finish())
	testkit.Equal(m.t, "rows", all, "bb")
}

func failsAStream(m moving) {
	all, err := m.stream(func() { m.meet(m.b, "b") })
	testkit.Fails(m.t, err, "another server has become the primary")
	testkit.Equal(m.t, "rows", all, "a")
}

// useDirectly leaves n idle connections in a caller's pool, as the caller's own work would.
func (m moving) useDirectly(n int) {
	for range n {
		conn, err := m.pool.DB().Conn(m.t.Context())
		testkit.Must(m.t, err)
		defer conn.Close()
	}
}

func ignoresStragglers(m moving) {
	var conns []*sql.Conn
	for range 3 {
		conn, err := m.pool.DB().Conn(m.t.Context())
		testkit.Must(m.t, err)
		conns = append(conns, conn)
	}
	m.meet(m.b, "b")
	for _, conn := range conns {
		testkit.Must(m.t, conn.Close())
		testkit.Equal(m.t, "the answer", text(m.t, m.c, who), "b")
	}
}

func followsARefusedWrite(t *testing.T, tw twins, open opener) {
	m := tw.open(t, open, "zone")
	m.useDirectly(4)
	tw.setWritable(t, false, true)
	m.tap.Redirect(tw.b.Addr)
	testkit.Must(t, exec(t.Context(), m.c, increment))
	m.want("bbbb")
	testkit.Equal(t, "counts", m.counts(t), "0 1")
}

func stopsAPrivilegedAccount(t *testing.T, tw twins, open opener) {
	m := tw.open(t, open, "boss")
	tw.setWritable(t, false, true)
	m.c = open(t, m.tap.DSN, 4, time.Minute).NewClient()
	for _, err := range []error{exec(t.Context(), m.c, increment), incrementInATransaction(t.Context(), m.c, func() {})} {
		testkit.Fails(t, err, "read-only")
		testkit.Equal(t, "unknown", errors.Is(err, sqlconn.ErrUnknownOutcome), false)
	}
	m.want("aa")
	tw.setWritable(t, true, true)
	testkit.Must(t, exec(t.Context(), m.c, increment))
	testkit.Equal(t, "counts", m.counts(t), "1 0")
}

// inTurns returns a DSN whose connections go to each address in turn.
func inTurns(t *testing.T, dsn string, addrs ...string) string {
	cfg, err := mysql.ParseDSN(dsn)
	testkit.Must(t, err)
	var dials atomic.Int64
	cfg.Net = "turns" + rand.Text()
	mysql.RegisterDialContext(cfg.Net, func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addrs[int(dials.Add(1)-1)%len(addrs)])
	})
	t.Cleanup(func() { mysql.DeregisterDialContext(cfg.Net) })
	return cfg.FormatDSN()
}

func skipsAReplica(t *testing.T, tw twins, open opener) {
	m := tw.open(t, open, "zone")
	tw.setWritable(t, true, false)
	m.c = open(t, inTurns(t, tw.dsn("zone"), tw.a.Addr, tw.b.Addr), 4, time.Minute).NewClient()
	testkit.Must(t, exec(t.Context(), m.c, increment))
	m.want("aaaa")
}

func refusesAReplica(t *testing.T, tw twins, open opener) {
	m := tw.open(t, open, "zone")
	c := open(t, m.tap.DSN, 2, 2*time.Second).NewClient()
	tw.setWritable(t, true, false)
	testkit.Equal(t, "the answer", text(t, c, who), "a")
	m.tap.Redirect(tw.b.Addr)
	_, err := answers(t.Context(), c, 2)
	testkit.Fails(t, err, "leads only to the primary")
	testkit.Equal(t, "unavailable", sqlconn.Unavailable(err), true)
}

func leavesAReplica(t *testing.T, tw twins, open opener) {
	m := tw.open(t, open, "zone")
	tw.setWritable(t, false, true)
	m.c = open(t, m.tap.DSN, 4, time.Minute).NewClient()
	m.want("aa")
	m.tap.Redirect(tw.b.Addr)
	m.want("bbb")
}

func survivesARestart(t *testing.T, tw twins, open opener) {
	tw.setWritable(t, true, true)
	c := open(t, tw.dsn("zone"), 4, time.Minute).NewClient()
	testkit.Equal(t, "the answer", text(t, c, who), "a")
	tw.a.Kill()
	testkit.Must(t, tw.a.Restart(t.Context()))
	tw.setWritable(t, false, true) // as a server that is set to start read-only
	testkit.Equal(t, "the answer", text(t, c, who), "a")
}

func TestTwoNodesOfAClusterAreOnePrimary(t *testing.T) {
	t.Parallel()
	if os.Getenv("DATABUCKET_TEST_CLUSTER") == "" {
		t.Skip("it starts a cluster: run `make test-cluster`")
	}
	nodes, err := dbserver.StartCluster(t.Context(), 2)
	testkit.Must(t, err)
	for _, node := range nodes {
		t.Cleanup(func() { testkit.Must(t, node.Stop()) })
	}
	testkit.Must(t, nodes[0].Exec(t.Context(), "CREATE DATABASE game", "CREATE TABLE game.counter (id int PRIMARY KEY, n int)",
		"INSERT INTO game.counter VALUES (1, 0)"))
	second := testkit.Connect(t, nodes[1].DSN())
	testkit.Await(t, "the second node", func() bool { return second.Text("SHOW DATABASES LIKE 'game'") != "" })
	balanced := func() string { return inTurns(t, nodes[0].DSN()+"game", nodes[0].Addr, nodes[1].Addr) }
	remedy := "group_replication_consistency='BEFORE'"
	if second.IsMariaDB() {
		remedy = "wsrep_sync_wait=7"
	}
	_, err = borrow(t, balanced(), 1, time.Minute).Examine(t.Context())
	testkit.Is(t, err, sqlconn.ErrUnsafe, remedy)

	for i, pool := range []*sqlconn.Pool{
		dialed(t, balanced(), 2, time.Minute), examined(t, testkit.WithParams(balanced(), remedy), 2, time.Minute),
	} {
		c := pool.NewClient()
		testkit.Must(t, exec(t.Context(), c, increment))
		testkit.Must(t, c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
			const count = "SELECT n FROM counter"
			testkit.Equal(t, "each node's count", text(t, tx, count)+text(t, c, count), []string{"11", "22"}[i])
			testkit.Equal(t, "on two nodes", text(t, tx, "SELECT @@port") != text(t, c, "SELECT @@port"), true)
			return nil
		}))
	}
}
