package admin

import (
	"fmt"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestQuestGlobals(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	check := func(id uint64, wantReadable bool, want ...QuestGlobal) {
		t.Helper()
		rows, readable, err := f.QuestGlobals(t.Context(), databucket.Client(id))
		testkit.Must(t, err)
		testkit.Equal(t, "rows", fmt.Sprint(readable, rows), fmt.Sprint(wantReadable, want))
	}
	check(42, false)
	f.sql.Do("CREATE TABLE quest_globals (charid int, npcid int, zoneid int, name varchar(65), value varchar(128), expdate int)")
	f.sql.Do("INSERT INTO quest_globals VALUES (42, 0, 0, 'pop', '1', NULL), (42, 5, 9, 'lock', 'x', 2000000000), (0, 0, 0, 'all', '1', NULL), (4, 0, 0, 'his', '1', NULL)")
	check(42, true, QuestGlobal{"lock", "x", 5, 9, time.Unix(2000000000, 0)}, QuestGlobal{Name: "pop", Value: "1"})
	check(43, true)
	_, _, err := f.QuestGlobals(t.Context(), databucket.Global())
	testkit.Is(t, err, databucket.ErrInvalidScope)
}
