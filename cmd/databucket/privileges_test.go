package main

import (
	"errors"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// These are the privileges that docs/servers.md lists.
func TestDocumentedPrivilegesAreEnough(t *testing.T) {
	t.Parallel()
	root := testkit.Connect(t, testkit.Private(t))
	user := func(name, onBuckets, onOurs string) operator {
		root.Do("CREATE USER " + name + "@'127.0.0.1' IDENTIFIED BY 'secret'")
		root.Do("GRANT " + onBuckets + " ON data_buckets TO " + name + "@'127.0.0.1'")
		if onOurs != "" {
			root.Do("GRANT " + onOurs + " ON databucket_version TO " + name + "@'127.0.0.1'")
			root.Do("GRANT " + onOurs + " ON databucket_holds TO " + name + "@'127.0.0.1'")
			root.Do("GRANT " + onOurs + " ON databucket_receipts TO " + name + "@'127.0.0.1'")
			root.Do("GRANT SELECT, INSERT, CREATE ON databucket_locks TO " + name + "@'127.0.0.1'")
			root.Do("GRANT SELECT, INSERT, CREATE, ALTER, DROP ON databucket_locks_new TO " + name + "@'127.0.0.1'")
			root.Do("GRANT " + onOurs + " ON databucket_upgrade_from_2018 TO " + name + "@'127.0.0.1'")
		}
		cfg, err := mysql.ParseDSN(root.DSN)
		testkit.Must(t, err)
		cfg.User, cfg.Passwd = name, "secret"
		o := operator{root, t}
		o.DSN = cfg.FormatDSN()
		return o
	}
	root.Do("DROP TABLE data_buckets, databucket_holds, databucket_receipts, databucket_locks, databucket_version")
	root.Do("CREATE TABLE data_buckets (" + testkit.Eras["2018"] + ") CHARSET utf8mb4")
	root.Do("INSERT INTO data_buckets (`key`, value) VALUES ('character-42-flag', '1')")
	reader, zone := user("reader", "SELECT", ""), user("zone", "SELECT, INSERT, UPDATE, DELETE", "")
	migrator := user("migrator", "SELECT, INSERT, UPDATE, CREATE, ALTER", "SELECT, INSERT, DELETE, CREATE, DROP")

	reader.run(0, "migrate", "--dry-run")
	zone.refuses("migrate")
	root.Do("REVOKE ALL ON databucket_locks_new FROM migrator@'127.0.0.1'")
	_, message := migrator.run(2, "migrate")
	testkit.Contains(t, message, "databucket_locks_new", "SELECT, INSERT, CREATE, ALTER, DROP")
	root.Do("GRANT SELECT, INSERT, CREATE, ALTER, DROP ON databucket_locks_new TO migrator@'127.0.0.1'")
	migrator.run(0, "migrate")
	reader.prints("1\n", "get", "client:42", "flag")
	for _, name := range []string{"doctor", "list", "export", "stats"} {
		reader.run(0, name)
	}
	reader.refuses("set", "global", "k", "v")
	for _, args := range [][]string{
		{"set", "global", "a.b", "v"}, {"incr", "global", "n"}, {"copy", "client:42", "client:43"}, {"delete", "client:42", "--all", "--yes"}, {"purge"},
	} {
		zone.run(0, args...)
	}

	// An account from before the lock table can still write, and the doctor says what it lacks.
	for _, step := range []struct{ problem, grant string }{{"may not read it", "SELECT"}, {"may not update", "UPDATE"}} {
		zone.diagnoses(map[string]string{"locks": step.problem})
		root.Do("GRANT " + step.grant + " ON databucket_locks TO zone@'127.0.0.1'")
		zone.run(0, "set", "global", step.grant, "v")
	}
	zone.diagnoses(nil)
	reader.diagnoses(nil)

	root.Do("GRANT SELECT, INSERT, UPDATE ON databucket_holds TO zone@'127.0.0.1'")
	store, err := databucket.Open(t.Context(), zone.DSN)
	testkit.Must(t, err)
	defer store.Close()
	client := databucket.Client(42)
	testkit.Must(t, errors.Join(store.Acquire(t.Context(), client), store.Acquire(t.Context(), client),
		store.Set(t.Context(), client, "k", "v"), store.SetMany(t.Context(), client, map[string]string{"k": "w"})))

	// With grants on single tables, the server denies a table of the game's that is not even there.
	for _, args := range [][]string{{"list", "player:42", "--names"}, {"stats", "--by", "owner", "--names"}, {"set", "bot:1", "k", "v"}, {"doctor", "--check"}} {
		zone.run(0, args...)
	}
	testkit.Contains(t, zone.refuses("delete", "player:42", "--all"), "may not read bot_data")
	testkit.Contains(t, zone.refuses("list", "player:Soandso"), "give the id")

	operator{root, t}.withPlayers().run(0, "history", "enable")
	root.Do("GRANT SELECT ON character_data TO zone@'127.0.0.1'")
	root.Do("GRANT SELECT ON bot_data TO zone@'127.0.0.1'")
	root.Do("GRANT DELETE ON databucket_holds TO zone@'127.0.0.1'")
	root.Do("GRANT SELECT, INSERT, DELETE ON databucket_history TO zone@'127.0.0.1'")
	zone.prints("erased 1 bucket, 1 history record and 1 hold\n", "erase", "player:42", "--yes")
}
