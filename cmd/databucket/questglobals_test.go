package main

import (
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestQuestGlobalsAreCountedAndNeverChanged(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(0, "set", "client:42", "k", "1")
	_, stderr := o.run(0, "list", "player:42")
	testkit.Equal(t, "a note with no such table", strings.Contains(stderr, "quest_globals"), false)
	o.Do("CREATE TABLE quest_globals (charid int, npcid int, zoneid int, name varchar(65), value varchar(128), expdate int)")
	o.Do("INSERT INTO quest_globals VALUES (42, 0, 0, 'a', '1', NULL), (42, 0, 0, 'b', '1', NULL), (43, 0, 0, 'a', '1', NULL)")
	for _, args := range [][]string{{"list", "player:42"}, {"erase", "player:42", "--yes"}} {
		_, stderr = o.run(0, args...)
		testkit.Contains(t, stderr, "not covered: the character's 2 rows in quest_globals")
	}
	testkit.Equal(t, "rows", o.Text("SELECT COUNT(*) FROM quest_globals"), "3")
}
