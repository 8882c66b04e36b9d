package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func (o operator) keysAndValues() string {
	return o.Text("SELECT GROUP_CONCAT(character_id + bot_id, ':', `key`, '=', value ORDER BY character_id, bot_id, `key` SEPARATOR ' ') FROM data_buckets")
}

// takeBack runs the undo that a command has offered.
func (o operator) takeBack(stderr string) {
	o.t.Helper()
	o.run(0, append(strings.Fields(regexp.MustCompile(`undo --operation .*`).FindString(stderr)), "--yes")...)
}

func TestIncrOfEveryHolder(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(0, "history", "enable")
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, bot_id) VALUES ('n', 1, 1, 0), ('n', 2, 2, 0), ('other', 3, 3, 0), ('n', 4, 0, 7), ('5-n', 5, 0, 0)")
	testkit.Contains(t, o.refuses("incr", "client:*", "n", "100"), "--yes")
	testkit.Contains(t, o.refuses("incr", "client:*", "n", "100", "--yes", "--ttl", "1h"), "creates none")
	testkit.Contains(t, o.dry("incr", "client:*", "n", "100"), "add 100 to 2 buckets")
	out, stderr := o.run(0, "incr", "client:*", "n", "100", "--yes")
	testkit.Equal(t, "result", out+o.keysAndValues(), "added 100 to 2 buckets\n0:5-n=5 7:n=4 1:n=101 2:n=102 3:other=3")
	o.prints("106\n", "incr", "client:1", "n", "5")
	o.takeBack(stderr)
	o.run(0, "incr", "*", "n", "-1", "--yes")
	o.run(0, "incr", "*", "{id}-n", "--yes")
	o.run(0, "incr", "global", "{id}-n", "--yes")
	testkit.Equal(t, "undone, and then of every kind", o.keysAndValues(), "0:5-n=7 7:n=3 1:n=5 2:n=1 3:other=3")
	o.run(1, "incr", "client:*", "none", "--yes")
}

func TestCopyOfAPlayer(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(0, "history", "enable")
	o.Do("CREATE TABLE character_data (id int PRIMARY KEY, name varchar(64))")
	o.Do("INSERT INTO character_data VALUES (4, 'Tavish'), (42, 'Soandso')")
	o.Do("CREATE TABLE bot_data (bot_id int PRIMARY KEY, owner_id int, name varchar(64))")
	o.Do("INSERT INTO bot_data VALUES (7, 4, 'Heals')")
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, bot_id) VALUES ('n', 1, 4, 0), ('n', 2, 0, 7), ('4-stage_4', 3, 0, 0), ('Tavish-hail', 4, 0, 0), ('9-stage_4', 5, 0, 0), ('lock_4', 6, 0, 0)")
	before := o.keysAndValues()
	_, stderr := o.run(0, "copy", "player:Tavish", "player:Soandso", "--key", "lock_4")
	testkit.Contains(t, stderr, "bot:7 is not copied", `"9-stage_4", which matches`)
	testkit.Equal(t, "copied", o.keysAndValues(), "0:4-stage_4=3 0:42-stage_4=3 0:9-stage_4=5 0:lock_4=6 0:lock_42=6 0:Soandso-hail=4 0:Tavish-hail=4 7:n=2 4:n=1 42:n=1")
	o.takeBack(stderr)
	testkit.Equal(t, "undone", o.keysAndValues(), before)
	testkit.Contains(t, o.refuses("copy", "player:4", "client:42"), "for both, or for neither")
	testkit.Contains(t, o.refuses("copy", "player:4", "player:Tavish"), "both player:4")
	testkit.Contains(t, o.refuses("copy", "client:4", "client:*"), "many owners")
}
