package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/databucket/databucket/internal/testkit"
)

func TestEachWriteIsAnOperationThatCanBeUndone(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withPlayers()
	_, message := o.run(0, "set", "global", "k", "v", "--by", "Ann", "--reason", "history is off")
	testkit.Equal(t, "message", message, "")
	o.run(0, "history", "enable")
	const buckets = "SELECT `key`, value, expires, character_id, bot_id FROM data_buckets ORDER BY 1, 4, 5"
	before := o.Text(buckets)
	for _, args := range [][]string{
		{"set", "client:1", "event_a.c", "2"}, {"incr", "client:1", "tokens"}, {"delete", "client:1", "tokens"}, {"delete", "*", "tokens"},
		{"rename", "client:*", "tokens", "coins"}, {"rename", "client:1", "tokens", "Tokens"}, {"copy", "client:1", "client:2", "--overwrite"}, {"purge", "--orphans"},
		{"import", o.file(`{"scope":"client:1","key":"k","value":"v"}`), "--replace"},
	} {
		_, message := o.run(0, append(args, "--yes", "--by", "Ann", "--reason", "it's a test")...)
		undo := undoLine(t, message)
		out, _ := o.run(0, "history", "operations", "--top", "1")
		testkit.Contains(t, out, undo[2], "Ann", args[0], "it's a test")
		o.run(0, append(undo, "--yes")...)
		testkit.Equal(t, "after undoing "+strings.Join(args, " "), o.Text(buckets), before)
	}
	me, err := user.Current()
	testkit.Must(t, err)
	out, _ := o.run(0, "history", "operations", "--json")
	testkit.Equal(t, "operations", strings.Count(out, "\n"), 18)
	testkit.Contains(t, out, `"author":"`+me.Username+`","reason":"","command":"undo --operation`)
	_, message = o.run(0, "set", "client:1", "tokens", "9")
	testkit.Equal(t, "the message of a write that changed nothing", message, "")
	testkit.Contains(t, o.refuses("set", "global", "k", "w", "--reason", strings.Repeat("x", 501)), "reason")
}

func TestUndoingABadScriptFromAFile(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"bad.csv", "bad.jsonl"} {
		o := newOperator(t)
		o.Do("INSERT INTO data_buckets (`key`, value, character_id) VALUES ('tokens', '10', 1), ('tokens', '10', 2), ('tokens', '10', 3), ('tokens', '10', 4)")
		o.run(0, "history", "enable")
		const balances = "SELECT GROUP_CONCAT(value ORDER BY id) FROM data_buckets"
		from := o.now()
		o.Do("UPDATE data_buckets SET value = value * 2 WHERE character_id < 4")
		o.prints("11\n", "incr", "client:4", "tokens") // an innocent change among the bad ones
		until := o.now()
		o.prints("25\n", "incr", "client:2", "tokens", "5")
		o.prints("2\n", "incr", "client:3", "tokens", "-18")

		path := filepath.Join(t.TempDir(), name)
		args := []string{"log", "*", "--key", "tokens", "--since", from, "--until", until, "-o", path}
		if name == "bad.jsonl" {
			args = append(args, "--json")
		}
		o.prints("", args...)
		text, err := os.ReadFile(path)
		testkit.Must(t, err)
		bad := strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(string(text))), func(line string) bool { return strings.Contains(line, "client:4") }), "")
		testkit.Contains(t, o.refuses("undo", "--file", o.file(strings.ReplaceAll(bad, "client:2", "client:4")), "--yes"), "not that of record")

		undo := []string{"undo", "--file", o.file(bad)}
		testkit.Contains(t, o.dry(undo...), "would undo 1 change of 1 owner", "leave 2 changes")
		testkit.Contains(t, o.refuses(undo...), "--subtract", "--yes")
		out, message := o.run(2, append(undo, "--subtract", "--yes")...)
		testkit.Contains(t, out, "undid 2 changes", "leave: ")
		testkit.Equal(t, "balances", o.Text(balances), "10,15,2,11")
		o.run(2, append(undo, "--subtract", "--yes")...)
		testkit.Equal(t, "after a second undo", o.Text(balances), "10,15,2,11")

		o.prints("16\n", "incr", "client:2", "tokens")
		o.run(0, append(undoLine(t, message), "--yes")...)
		testkit.Equal(t, "after undoing the undo", o.Text(balances), "20,26,2,11")
	}
}

func TestUndoNeedsToBeToldWhat(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(0, "history", "enable")
	for want, args := range map[string][]string{
		"say what to undo": {"client:1"}, "'*' is every": {"--since", "1h"}, "no SCOPE": {"global", "--file", "f"}, "want an id": {"--operation", "0"},
		"1234": {"--operation", "1234"}, "it is empty": {"*", "--since", "1h", "--who", ""}, "must be after": {"*", "--since", "1h", "--until", "2h"},
		"no id column": {"--file", o.file("scope,key\nglobal,k\n")}, "left the 1 change": {"--file", o.file(`{"id":99}`)}, "none of the others": {"--file", "f", "--key", "k"},
	} {
		testkit.Contains(t, o.refuses(append([]string{"undo", "--yes"}, args...)...), want)
	}
}

func TestLogNarrowsAndShowsPaths(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints("", "set", "client:1", "pop.flags.air", "1")
	o.prints("", "set", "client:1", "pop.name", "unchanged")
	o.run(0, "history", "enable")
	then := o.now()
	_, message := o.run(0, "delete", "client:1", "pop.flags.air", "--by", "Ann", "--reason", "=oops")
	operation := undoLine(t, message)[2]
	o.prints("", "set", "client:1", "pop.flags.fire", "1", "--by", "Bob")
	o.prints("", "set", "client:1", "other", "1", "--by", "Bob")
	for want, args := range map[int][]string{1: {"--operation", operation}, 2: {"--who", "Bob"}, 3: {"*"}, 0: {"--prefix", "%"}} {
		out, _ := o.run(0, append([]string{"log", "--json"}, args...)...)
		testkit.Equal(t, strings.Join(args, " "), strings.Count(out, "\n"), want)
	}
	out, _ := o.run(0, "log", "--who", "Ann")
	testkit.Contains(t, regexp.MustCompile(" +").ReplaceAllString(out, " "), "WHEN WHO SCOPE KEY OLD NEW\n", "pop flags.air: 1 flags.air: (absent)\n")
	out, _ = o.run(0, "log", "--who", "Ann", "--long")
	testkit.Contains(t, out, operation, "Ann", "=oops")
	out, _ = o.run(0, "log", "--who", "Ann", "--csv")
	testkit.Contains(t, out, "id,at,who,operation,author,reason,scope,key,old,new,", operation+",Ann,'=oops,client:1,pop,")
	out, _ = o.run(0, "log", "--who", "Ann", "--json")
	var record source
	testkit.Must(t, json.Unmarshal([]byte(out), &record))
	testkit.Equal(t, "record", fmt.Sprint(record.ID, " ", record.Author, record.Reason), o.Text("SELECT MIN(id) FROM databucket_history WHERE id > 0")+" Ann=oops")

	testkit.Contains(t, o.refuses("restore", "client:1", "--at", then), "1 bucket changed more than once", "databucket undo")
	o.run(0, "restore", "client:1", "--key", "pop.flags.air", "--at", then, "--yes")
	o.prints(`{"air":"1","fire":"1"}`+"\n", "get", "client:1", "pop.flags")
}

func TestPruneGuardsHistory(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(0, "history", "enable")
	o.Do("INSERT INTO data_buckets (`key`) VALUES ('a'), ('b'), ('c')")
	o.Do("UPDATE databucket_history SET at = at - INTERVAL FIELD(`key`, 'a', 'b', 'c') * 70 - 69 DAY WHERE id > 0")
	testkit.Contains(t, o.refuses("history", "prune", "--older-than", "6M"), "ambiguous")
	o.prints("deleted 0 records\n", "history", "prune", "--older-than", "6mo")
	testkit.Contains(t, o.onTerminal(0, "", "history", "prune", "--older-than", "3 months"), "deleted 1 record")
	testkit.Contains(t, o.onTerminal(2, "n\n", "history", "prune", "--older-than", "6m"), "delete 2 records for good", "last 6m0s", "nothing was pruned")
	testkit.Contains(t, o.refuses("history", "prune", "--older-than", "6m"), "last 6m0s", "give --yes")
	o.prints("deleted 2 records\n", "history", "prune", "--older-than", "6m", "--yes")
	o.Do("DROP TRIGGER databucket_history_delete")
	o.run(0, "history", "status")
	o.run(2, "history", "status", "--check")
	o.run(0, "history", "disable")
	o.run(0, "history", "status", "--check")
}

func TestARepeatedUndoChangesNothingAndSaysLittle(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT 'tokens', '10', n + 1 FROM " + testkit.Numbers(1))
	o.run(0, "history", "enable")
	before := o.now()
	o.Do("UPDATE data_buckets SET value = '20'")
	after := o.now()
	o.run(0, "undo", "client:*", "--since", before, "--yes")
	// As time passes, --since 2h first has both the damage and its undo, and then only the undo.
	o.prints("undid 0 changes; skipped 20 changes with nothing to undo\n", "undo", "client:*", "--since", before, "--yes")
	o.prints("undid 0 changes; skipped 10 changes with nothing to undo\n", "undo", "client:*", "--since", after, "--yes")
	testkit.Equal(t, "balances", o.Text("SELECT DISTINCT value FROM data_buckets"), "10")

	o.run(0, "history", "prune", "--older-than", after, "--yes")
	testkit.Contains(t, o.refuses("undo", "client:*", "--since", before, "--yes"), "does not cover")
	o.run(0, "history", "disable")
	o.run(0, "history", "enable")
	testkit.Contains(t, o.refuses("undo", "client:*", "--since", after, "--yes"), "does not cover")
}

func TestSubtractingASeasonsReset(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints("", "set", "client:1", "points", "500")
	o.run(0, "history", "enable")
	_, message := o.run(0, "delete", "client:*", "points", "--yes")
	o.prints("2\n", "incr", "client:1", "points", "2")
	o.run(0, append(undoLine(t, message), "--subtract", "--yes")...)
	o.prints("502\n", "get", "client:1", "points")
}

func TestAnErasedLineDoesNotBlockItsFile(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, value, character_id) VALUES ('tokens', '10', 1), ('tokens', '10', 2)")
	o.run(0, "history", "enable")
	o.Do("UPDATE data_buckets SET value = '20' ORDER BY id")
	log, _ := o.run(0, "log", "--csv")
	o.run(0, "erase", "player:2", "--yes")
	out, _ := o.run(2, "undo", "--file", o.file(log), "--yes")
	testkit.Contains(t, out, "leave: line 3: ", "erased", "client:2", "undid 1 change")
	testkit.Equal(t, "balances", o.Text(allValues), "10")
}

func TestAWordThatCouldMeanTwoWriters(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(0, "history", "enable")
	then, account := o.now(), o.Text("SELECT SUBSTRING_INDEX(USER(), '@', 1)")
	o.Do("INSERT INTO data_buckets (`key`, value) VALUES ('game', 'g')")
	o.prints("", "set", "global", "staff", "s", "--by", account)
	testkit.Contains(t, o.refuses("undo", "*", "--since", then, "--who", account, "--yes"), "author:"+account, "account:"+account)
	o.run(0, "undo", "*", "--since", then, "--who", "author:"+account, "--yes")
	testkit.Equal(t, "values", o.Text(allValues), "g")
}

func TestUndoChecksExpiriesWhenItApplies(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, value, expires) VALUES ('subscription', 'gold', 4000000000)")
	o.run(0, "history", "enable")
	_, message := o.run(0, "set", "global", "subscription", "oops", "--ttl", "1h")
	cmd := o.command(undoLine(t, message)...)
	terminal, err := pty.Start(cmd)
	testkit.Must(t, err)
	defer func() { testkit.Must(t, terminal.Close()) }()
	screen := bufio.NewReader(terminal)
	_, err = screen.ReadString('?')
	testkit.Must(t, err)
	o.Do("UPDATE data_buckets SET expires = 4100000000") // a renewal, while the question is open
	_, err = terminal.WriteString("y\n")
	testkit.Must(t, err)
	rest, _ := io.ReadAll(screen) // a terminal ends with an error
	_ = cmd.Wait()
	testkit.Equal(t, "the expiry after "+string(rest), o.Text("SELECT expires FROM data_buckets"), "4100000000")
}
