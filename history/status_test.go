package history_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/dbserver"
	"github.com/databucket/databucket/internal/testkit"
)

// account creates one with some privileges on the database, and connects as it.
func (w world) account(name, privileges string) world {
	w.t.Helper()
	w.Do("CREATE USER " + name + "@'127.0.0.1' IDENTIFIED BY 'secret'")
	w.Do("GRANT " + privileges + " ON " + w.Text("SELECT DATABASE()") + ".* TO " + name + "@'127.0.0.1'")
	return connect(w.t, name+":secret"+w.DSN[strings.LastIndex(w.DSN, "@"):])
}

func TestStatusLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	s := w.status()
	testkit.Equal(t, "status", fmt.Sprint(s.Since.IsZero(), s.Problems, s.WritesFail, s.Outdated), "false [] false false")
	testkit.Equal(t, "rows", w.Text("SELECT COUNT(*) FROM data_buckets")+w.log(history.Filter{}), "0")
	w.Do("ALTER TABLE databucket_history ADD extra int NOT NULL")
	testkit.Contains(t, fmt.Sprint(w.status().Problems), "a trial write was not recorded")
}

func TestAnOrdinaryAccountFindsAndRepairsABadDefiner(t *testing.T) {
	t.Parallel()
	root, ctx := connect(t, testkit.Private(t)), t.Context()
	game, zone, reader := root.account("game", "ALL"), root.account("zone", "SELECT, INSERT, UPDATE, DELETE"), root.account("reader", "SELECT, TRIGGER")
	database := root.Text("SELECT DATABASE()")
	for i, c := range []struct {
		damage, problem string
		writesFail      bool
	}{
		{"DROP USER %[2]s", "is missing, so every write fails", true},
		{"REVOKE TRIGGER ON %s.* FROM %s", "has lost GRANT TRIGGER ON data_buckets, so every write fails", true},
		{"REVOKE INSERT ON %s.* FROM %s", "a trial write was not recorded", false},
	} {
		name := fmt.Sprint("admin", i)
		must(t, root.Disable(ctx))
		must(t, root.account(name, "ALL").Enable(ctx))
		since := game.status().Since
		testkit.Equal(t, "for an account that may not write", reader.status().Since, since)
		root.Do(fmt.Sprintf(c.damage, database, name+"@'127.0.0.1'"))
		root.Do("FLUSH TABLES")

		testkit.Equal(t, c.damage+": writes fail", zone.store.Set(ctx, alice, name, "1") != nil, c.writesFail)
		for _, w := range []world{root, game} {
			s := w.status()
			testkit.Contains(t, fmt.Sprint(s.Problems), c.problem)
			testkit.Equal(t, "status", fmt.Sprint(s.WritesFail, s.Since.IsZero()), fmt.Sprint(c.writesFail, true))
		}
		testkit.Equal(t, "for an account that sees no triggers", zone.status().WritesFail, c.writesFail)

		must(t, game.Enable(ctx))
		s := game.status()
		testkit.Equal(t, "repaired", fmt.Sprint(s.Problems, s.Definer), "[]game@127.0.0.1")
		// While every write failed, nothing was missed.
		testkit.Equal(t, "still covers the time before", s.Since.Equal(since), c.writesFail)
		testkit.Equal(t, "log", game.log(game.during(func() { zone.set(bob, name, "1") })), "client:43 "+name+" ->1")
	}
}

// client runs mariadb or mariadb-dump as w's account.
func (w world) client(program, input string, args ...string) (string, error) {
	w.t.Helper()
	cmd, err := dbserver.Client(w.t.Context(), program, w.DSN, args...)
	if err != nil && os.Getenv("CI") == "" {
		w.t.Skip("this test needs MariaDB's " + program)
	}
	must(w.t, err)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, &stderr)
	}
	return string(output), nil
}

func TestWarnsExactlyWhenABackupWouldNotLoad(t *testing.T) {
	t.Parallel()
	root, ctx := newWorld(t, testkit.Private(t, "--log-bin=binlog", "--server-id=1")), t.Context()
	game := root.account("game", "ALL")
	game.Do("CREATE TABLE inventory (item int)")
	game.Do("INSERT INTO inventory VALUES (1)")
	game.set(alice, "k", "1")
	// check loads a backup as the game's account, and expects the error that the warnings name.
	check := func(number string, flags ...string) {
		t.Helper()
		warnings := fmt.Sprint(game.status().Warnings)
		testkit.Equal(t, "root's warnings", fmt.Sprint(root.status().Warnings), warnings)
		dump, err := game.client("mariadb-dump", "", append(flags, "--no-tablespaces")...)
		must(t, err)
		game.Do("UPDATE inventory SET item = 2")
		_, err = game.client("mariadb", dump)
		if number == "" {
			must(t, err)
			testkit.Equal(t, "warned", warnings != "[]", len(flags) > 0)
			testkit.Equal(t, "inventory", game.Text("SELECT item FROM inventory"), "1")
			return
		}
		testkit.Fails(t, err, "ERROR "+number)
		testkit.Contains(t, warnings, "error "+number)
		testkit.Equal(t, "inventory", game.Text("SELECT item FROM inventory"), "2")
		game.Do("UPDATE inventory SET item = 1")
	}
	// History was enabled before the game's account existed.
	root.Do("SET GLOBAL log_bin_trust_function_creators = 1")
	check("1227")

	must(t, root.Enable(ctx))
	testkit.Equal(t, "definer", game.status().Definer, "game@127.0.0.1")
	check("")
	testkit.Equal(t, "log", game.log(game.during(func() { game.set(alice, "k", "2") })), "client:42 k 1>2")

	root.Do("SET GLOBAL log_bin_trust_function_creators = 0")
	check("1419")
	must(t, root.Enable(ctx))
	check("", "--skip-triggers")
	testkit.Contains(t, fmt.Sprint(game.status().Problems), "triggers are missing")
}

func TestEnableHandsWorkingTriggersToTheGameWithoutAGap(t *testing.T) {
	t.Parallel()
	root := oldWorld(t, testkit.Private(t))
	before := root.status()
	must(t, root.Enable(t.Context()))
	game := root.account("game", "ALL")
	testkit.Contains(t, fmt.Sprint(game.status().Warnings), "as game@127.0.0.1", before.Definer)
	// MySQL lets no ordinary account drop these triggers. Then they must stay as they are.
	must(t, game.Enable(t.Context()))
	testkit.Equal(t, "since", game.status().Since, before.Since)
	must(t, root.Enable(t.Context()))
	after := game.status()
	testkit.Equal(t, "status", fmt.Sprint(after.Since, after.Definer, after.Warnings), fmt.Sprint(before.Since, "game@127.0.0.1", []string{}))
}

func TestAnUpgradeKeepsTheGameAsDefiner(t *testing.T) {
	t.Parallel()
	root := connect(t, testkit.Private(t))
	root.account("editor", "ALL")
	oldWorld(t, root.account("game", "ALL").DSN)
	must(t, root.Enable(t.Context()))
	s := root.status()
	testkit.Equal(t, "status", fmt.Sprint(s.Outdated, " ", s.Definer, s.Warnings), "false game@127.0.0.1[]")

	// MySQL needs LOCK TABLES to avoid a gap, but a repair must not wait for that.
	root.Do("DROP USER game@'127.0.0.1', editor@'127.0.0.1'")
	must(t, root.account("gm", "CREATE, SELECT, INSERT, UPDATE, DELETE, TRIGGER").Enable(t.Context()))
	testkit.Equal(t, "log", root.log(root.during(func() { root.set(alice, "k", "1") })), "client:42 k ->1")
}

func TestStatementBinlog(t *testing.T) {
	t.Parallel()
	pair, ctx := testkit.Pair(t), t.Context()
	database := pair.DSN[strings.LastIndex(pair.DSN, "/")+1:]
	must(t, pair.Primary.Exec(ctx, "SET GLOBAL binlog_format = 'STATEMENT'"))
	must(t, pair.Replica.Exec(ctx, "STOP REPLICA", "SET GLOBAL binlog_format = 'STATEMENT'", "START REPLICA"))
	primary := connect(t, pair.Primary.DSN()+database)
	testkit.Fails(t, primary.Enable(ctx), "binlog_format = MIXED or ROW")

	// The earlier release did not refuse. On the primary its records are right.
	primary = oldWorld(t, primary.DSN)
	must(t, primary.Enable(ctx))
	testkit.Contains(t, fmt.Sprint(primary.status().Warnings), "binlog_format = STATEMENT")
	primary.set(alice, "k", "1")
	f := primary.during(func() { primary.set(alice, "k", "2") })
	testkit.Equal(t, "undo", primary.undo(f, plain), "k 2>1 put back")

	must(t, pair.Demote(ctx))
	must(t, pair.Promote(ctx))
	must(t, pair.Replica.Exec(ctx, "SET GLOBAL binlog_format = 'ROW'"))
	replica := connect(t, pair.Replica.DSN()+database)
	s := replica.status()
	testkit.Contains(t, fmt.Sprint(s.Warnings), "this server is a replica")
	_, err := replica.restore(history.Filter{Since: s.Since}, time.Time{}, func() {})
	testkit.Fails(t, err, "work on the primary")
	_, err = replica.PlanUndo(ctx, history.Filter{Since: f.Since}, plain)
	testkit.Fails(t, err, "work on the primary")
}
