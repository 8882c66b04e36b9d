package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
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

func TestAChangeThatStoppedIsNeverAdvisedToRunTwice(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(0, "history", "enable")
	o.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT 'n', 10, n + 1 FROM " + testkit.Numbers(3) + " WHERE n < 600")
	o.Do("CREATE TRIGGER guard BEFORE UPDATE ON data_buckets FOR EACH ROW IF OLD.character_id = 300 THEN SIGNAL SQLSTATE '45000'; END IF")
	const twice, groups = "to run it again would change those twice, so take it back first", "SELECT `key`, value, COUNT(*) FROM data_buckets GROUP BY 1, 2"
	for args, want := range map[string]string{"incr client:* n 100": twice, "rename client:* n n.old": twice, "rename client:* n m": "run it again to finish"} {
		_, stderr := o.run(2, append(strings.Fields(args), "--yes")...)
		testkit.Contains(t, stderr, want)
		o.takeBack(stderr)
		testkit.Equal(t, args+", taken back", o.Text(groups), "n|10|600")
	}

	tap := wiretap.New(t, o.DSN)
	far, err := admin.Dial(t.Context(), admin.Config{DSN: tap.DSN, Timeout: time.Minute})
	testkit.Must(t, err)
	defer func() { testkit.Must(t, far.Close()) }()
	addLosingAReply := func() (*admin.Plan, admin.Result, error) {
		plan, err := far.PlanAdd(t.Context(), admin.Holders{Key: "n"}, 100, nil)
		testkit.Must(t, err)
		t.Cleanup(func() { testkit.Must(t, plan.Close()) })
		trap := tap.LoseReply("COMMIT", 0)
		done, err := plan.Apply(t.Context(), admin.Label{}, nil, nil)
		testkit.Receive(t, "the COMMIT", trap.Caught())
		return plan, done, err
	}
	o.Do("DROP TRIGGER guard")
	_, done, err := addLosingAReply()
	testkit.Must(t, err)
	testkit.Equal(t, "history settles a lost reply", fmt.Sprint(done.Written, " ", o.Text(groups)), "600 n|110|600")

	o.Do("DROP TRIGGER databucket_history_update")
	plan, done, err := addLosingAReply()
	testkit.Fails(t, stopped(plan, done, "added to 0", err), `added to 0 and perhaps more, and stopped; `+twice+`: the 250 from client:1 "n" to client:250 "n": outcome unknown`)
	testkit.Equal(t, "without a record, none is sent again", o.Text(groups+" ORDER BY 2"), "n|110|350\nn|210|250")
}

// Each holder's flag is 1, so that any two halves look like a rename.
func TestUndoTakesBothHalvesOfARenameOrNeither(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(0, "history", "enable")
	for _, owners := range []struct{ scope, prefix, columns string }{{"client:*", "", "?, n"}, {"global", "{id}-", "CONCAT(n, '-', ?), 0"}} {
		key := func(id int, key string) []string {
			return []string{strings.Replace(owners.scope, "*", fmt.Sprint(id), 1), strings.Replace(owners.prefix, "{id}", fmt.Sprint(id), 1) + key}
		}
		for _, c := range []struct{ row, value, from, to string }{
			{"a", "1", "a", "b"}, {"a", "1", "a", "b.n"}, {"a", `{"n":"1"}`, "a.n", "b"}, {"a", `{"n":"1","o":"x"}`, "a.n", "b.n"}, {"a", `{"n":"1"}`, "a.n", "a.m"},
		} {
			o.Do("DELETE FROM data_buckets")
			o.Do("INSERT INTO data_buckets (`key`, character_id, value) SELECT "+owners.columns+", ? FROM "+testkit.Numbers(1)+" WHERE n BETWEEN 1 AND 4", c.row, c.value)
			// counters returns what each holder has under the old key, and under the new.
			counters := func() (all string) {
				for id := 1; id <= 4; id++ {
					for _, k := range []string{c.from, c.to} {
						scopeAndKey := key(id, k)
						scope, err := databucket.ParseScope(scopeAndKey[0])
						testkit.Must(t, err)
						row, path, _ := strings.Cut(scopeAndKey[1], ".")
						all += o.Text("SELECT COALESCE(MAX(IF(? = '', value, JSON_UNQUOTE(JSON_EXTRACT(value, ?)))), '-') FROM data_buckets WHERE `key` = ? AND character_id = ?",
							path, "$."+cmp.Or(path, "x"), row, scope.ID())
					}
					all += " "
				}
				return all
			}
			what := fmt.Sprint(owners.scope, " ", c.from, " to ", c.to)
			_, stderr := o.run(0, "rename", owners.scope, owners.prefix+c.from, owners.prefix+c.to, "--yes")
			undo := append(strings.Fields(regexp.MustCompile(`undo --operation .*`).FindString(stderr)), "--yes")
			if c.to[0] == 'b' {
				o.run(2, append(undo, "--key", owners.prefix+c.from)...)
				o.run(2, append(undo, "--key", owners.prefix+c.to)...)
				testkit.Equal(t, what+", each half alone", counters(), "-1 -1 -1 -1 ")
			}
			o.run(0, append([]string{"incr"}, key(2, c.to)...)...)
			o.run(0, slices.Concat([]string{"incr"}, key(3, c.from), []string{"7"})...)
			o.run(2, undo...)
			testkit.Equal(t, what+", after play", counters(), "1- -2 71 1- ")
			_, stderr = o.run(0, append(undo, "--subtract")...)
			testkit.Equal(t, what+", subtracted", counters(), "1- 11 8- 1- ")
			o.takeBack(stderr)
			testkit.Equal(t, what+", the undo undone", counters(), "1- -2 71 1- ")
		}
	}
}

func TestSetRefusesAPattern(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	testkit.Contains(t, o.refuses("set", "global", "{id}-flag", "1"), "is a pattern", "--literal")
	o.run(0, "set", "global", "{id}-flag", "1", "--literal")
	testkit.Equal(t, "rows", o.keysAndValues(), "0:{id}-flag=1")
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
