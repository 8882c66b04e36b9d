package main

import (
	"bufio"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func (o operator) now() string {
	return o.Text("SELECT DATE_FORMAT(UTC_TIMESTAMP(6), '%Y-%m-%dT%H:%i:%s.%fZ')")
}

var endsWithUndo = regexp.MustCompile(`databucket (undo --operation \d+.*)\n$`)

// undoLine returns the arguments of the command that a message ends with.
func undoLine(t *testing.T, message string) []string {
	t.Helper()
	m := endsWithUndo.FindStringSubmatch(message)
	if m == nil {
		t.Fatalf("it does not end with an undo: %s", message)
	}
	return strings.Fields(m[1])
}

func TestAPetition(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withPlayers()
	testkit.Contains(t, o.refuses("log"), "not enabled")
	o.prints("history is off\n", "history", "status")
	o.run(0, "history", "enable")
	o.diagnoses(nil)
	o.prints("", "set", "client:1", "epic", "done\x1b[2J")
	then := o.now()
	o.Do("DELETE FROM data_buckets WHERE `key` = 'epic'")

	screen := o.onTerminal(0, "", "log", "client:Soandso", "--key", "epic", "--since", then)
	testkit.Contains(t, screen, "--since is 20", o.Text("SELECT USER()")+`  client:1  epic  done\x1b[2J  (absent)`)
	out, _ := o.run(0, "log", "client:*", "--json", "--names")
	testkit.Contains(t, out, `"scope":"client:1","name":"Soandso","key":"epic","old":null,"new":{"value":"done\u001b[2J","expires":0}}`)

	testkit.Contains(t, o.refuses("restore", "client:1", "--at", "2h", "--yes"), "does not cover")
	testkit.Contains(t, o.refuses("restore", "client:1", "--yes"), "--at is needed")
	testkit.Contains(t, o.refuses("restore", "client:1", "--at", then, "--key", "", "--yes"), "empty")
	testkit.Contains(t, o.refuses("restore", "client:1", "--at", then), `restore 1 bucket of client:1 ("epic") in the database`, "--yes")
	testkit.Contains(t, o.onTerminal(0, "y\n", "restore", "client:Soandso", "--at", then), `restore  client:1  epic  (absent)  done\x1b[2J`, "restored 1 bucket")
	o.prints("done\x1b[2J\n", "get", "client:1", "epic")
}

func TestRestoringAWindow(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withPlayers()
	o.run(0, "history", "enable")
	from := o.now()
	o.Do("UPDATE data_buckets SET value = CONCAT(value, '0') WHERE `key` = 'tokens' AND character_id IN (1, 2)")
	until := o.now()
	o.prints("101\n", "incr", "client:2", "tokens")
	o.prints("2\n", "incr", "client:4", "tokens")
	const values = "SELECT GROUP_CONCAT(value ORDER BY id) FROM data_buckets WHERE `key` = 'tokens'"

	restore := []string{"restore", "client:*", "--key", "tokens", "--at", from, "--until", until}
	testkit.Contains(t, o.dry(restore...), "leave: ", "client:2", "would restore 1 bucket")
	out, message := o.run(2, append(restore, "--yes")...)
	testkit.Contains(t, out+message, "restored 1 bucket", "left the 1 bucket above")
	testkit.Equal(t, "values", o.Text(values), "9,101,x,2,99,5")

	o.run(0, append(undoLine(t, message), "--yes")...)
	testkit.Equal(t, "undone", o.Text(values), "90,101,x,2,99,5")

	testkit.Contains(t, o.dry("history", "prune", "--older-than", until), "would delete 2 records")
	o.prints("deleted 0 records\n", "history", "prune", "--older-than", "30d")
	o.prints("deleted 2 records\n", "history", "prune", "--older-than", until, "--yes")
	testkit.Contains(t, o.refuses(append(restore, "--yes")...), "pruned")
	o.Do("DROP TRIGGER databucket_history_delete")
	o.diagnoses(map[string]string{"history": "databucket_history_delete"})
	o.run(0, "history", "disable")
	o.diagnoses(nil)
	out, _ = o.run(0, "log")
	testkit.Equal(t, "lines kept", strings.Count(out, "\n"), 5)
}

func TestLogFollowsUntilCtrlC(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(0, "history", "enable")
	cmd := o.command("log", "--follow", "--json")
	stdout, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())
	lines := bufio.NewReader(stdout)
	for _, key := range []string{"first", "second"} {
		o.prints("", "set", "global", key, "v")
		line, err := lines.ReadString('\n')
		testkit.Must(t, err)
		testkit.Contains(t, line, key)
	}
	testkit.Must(t, cmd.Process.Signal(os.Interrupt))
	testkit.Must(t, cmd.Wait())
}

func TestTheChangeInLongValuesShows(t *testing.T) {
	t.Parallel()
	same := strings.Repeat("x", 100)
	old, next := fromDifference(same+"1"+same, same+"2"+same, 18)
	testkit.Equal(t, "cut", cut(old, 18)+" "+cut(next, 18), "…xxxxxx1xxxxxxxxx… …xxxxxx2xxxxxxxxx…")
}

func TestARestoreKeepsARenewal(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, expires) VALUES ('subscription', 'gold', 1, 4000000000), ('epic', 'done', 1, 0)")
	o.run(0, "history", "enable")
	then := o.now()
	o.Do("UPDATE data_buckets SET expires = 4100000000 WHERE id = 1")
	o.Do("UPDATE data_buckets SET value = 'lost' WHERE id = 2")
	// By now, the expiry that it had then has passed.
	o.Do("UPDATE databucket_history SET old_expires = UNIX_TIMESTAMP() WHERE `key` = 'subscription'")
	o.run(0, "restore", "client:1", "--at", then, "--yes", "--dsn", testkit.WithParams(o.DSN, "timestamp="+o.Text("SELECT UNIX_TIMESTAMP() + 60")))
	testkit.Equal(t, "rows", o.Text(valuesAndExpiries), "gold/4100000000,done/0")
}
