package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

// withPlayers adds EQEmu's tables, in which character 3 can be undeleted and 4 is gone.
func (o operator) withPlayers() operator {
	o.Do("CREATE TABLE character_data (id int PRIMARY KEY, name varchar(64), deleted_at datetime) COLLATE utf8mb4_general_ci")
	o.Do("INSERT INTO character_data VALUES (1, 'Soandso', NULL), (2, 'Other', NULL), (3, 'Deleted', NOW())")
	o.Do("CREATE TABLE bot_data (bot_id int PRIMARY KEY, name varchar(64))")
	o.Do("INSERT INTO bot_data VALUES (1, 'Twin'), (2, 'Twin')")
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, bot_id, account_id) VALUES ('tokens', '9', 1, 0, 0), ('tokens', '10', 2, 0, 0), " +
		"('tokens', 'x', 3, 0, 0), ('tokens', '1', 4, 0, 0), ('tokens', '99', 0, 7, 0), ('tokens', '5', 0, 0, 8), ('event_a', '{\"b\":\"1\"}', 1, 0, 0)")
	return o
}

func TestNames(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	testkit.Contains(t, o.refuses("get", "client:Soandso", "k"), "character_data", "give the id")
	o.withPlayers()
	for _, scope := range []string{"client:soandso", " Client : 1 ", "CHARACTER:Soandso"} {
		o.prints("9\n", "get", scope, "tokens")
	}
	o.run(1, "get", "GLOBAL ", "tokens")
	for scope, want := range map[string]string{"client:So%": "no such name", "bot:Twin": "bot:1, bot:2", "client:*": "many owners", "npc:Fippy": "npc id"} {
		testkit.Contains(t, o.refuses("set", scope, "k", "v"), want)
	}
	for scope, want := range map[string]string{"client:1": "", "account:1": "", "client:4": "databucket: warning: client:4 is not in character_data\n"} {
		_, message := o.run(0, "set", scope, "k", "v")
		testkit.Equal(t, "warning", message, want)
	}
}

func TestAnAccountWhoseNameIsAnotherOnesID(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("CREATE TABLE account (id int PRIMARY KEY, name varchar(30))")
	o.Do("INSERT INTO account VALUES (7, '123'), (123, 'other'), (9, '9')")
	for _, scope := range []string{"account:#123", "account:7", "account:9"} {
		o.prints("", "set", scope, "k", scope)
	}
	testkit.Equal(t, "rows", o.Text("SELECT GROUP_CONCAT(account_id, '=', value ORDER BY id) FROM data_buckets"), "123=account:#123,7=account:7,9=account:9")
	for _, args := range [][]string{{"set", "account:123", "k", "v"}, {"delete", "account:123", "--all", "--yes"}, {"copy", "account:9", "account:123", "--overwrite"}} {
		testkit.Contains(t, o.refuses(args...), "account:#123 for that id", "account:#7 for the account of that name")
	}

	before := o.dump()
	for _, typed := range []string{"scope,key,value\naccount:123,k,v\n", "name,key,value\naccount:123,k,v\n", "scope,name,key,value,was,check\naccount:123,,j,v,,\n"} {
		testkit.Contains(t, o.refuses("import", "--csv", "--overwrite", o.file(typed)), "line 2", "account:#123 for that id")
	}
	for _, flags := range [][]string{{"export"}, {"export", "--csv"}, {"export", "--csv", "--names"}, {"list", "--csv"}} {
		written, _ := o.run(0, flags...)
		o.run(0, "import", "--overwrite", o.file(written), fmt.Sprint("--csv=", len(flags) > 1))
	}
	testkit.Equal(t, "after its own files", o.dump(), before)
	o.run(0, "import", "--csv", o.file("scope,name,key,value\naccount:#123,,a,1\naccount:123,other,b,1\n"))
	testkit.Equal(t, "rows", o.Text("SELECT GROUP_CONCAT(`key` ORDER BY 1) FROM data_buckets WHERE account_id = 123"), "a,b,k")
}

func TestDeletingByAPatternAsks(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withSoandso()
	testkit.Contains(t, o.refuses("delete", "global", "{id}-god_vxed"), "delete 3 buckets", "--yes")
	o.run(1, "delete", "global", "{id}-god_vxed", "--literal")
	o.prints("deleted 3 buckets\n", "delete", "global", "{id}-god_vxed", "--yes")
	testkit.Equal(t, "keys", o.Text(globalKeys), "Soandso-zimloro lockout_42 lockoutx42 a_42_b")
}

func TestListingManyOwners(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withPlayers()
	o.shows("SCOPE NAME KEY EXPIRES VALUE\nclient:2 Other tokens never 10\nclient:1 Soandso tokens never 9\n", "list", "client:*", "--key", "tokens", "--top", "2", "--names")
	o.shows("SCOPE KEY EXPIRES VALUE\nbot:7 tokens never 99\nclient:2 tokens never 10\n", "list", "--key", "tokens", "--top", "2")
	o.shows("SCOPE KEY EXPIRES VALUE\nbot:7 tokens never 99\n", "list", "bot:*")
	o.shows("SCOPE KEY EXPIRES VALUE\naccount:8 tokens never 5\n", "list", "account:*", "--key", "TOKENS")
	testkit.Contains(t, o.refuses("list", "--top", "3"), "--key")
	o.shows("KIND KEY OWNERS LIVE EXPIRING EXPIRED VALUES\nclient tokens 4 4 0 0 5 B\naccount tokens 1 1 0 0 1 B\nbot tokens 1 1 0 0 2 B\nclient event_a 1 1 0 0 9 B\n", "stats", "--by", "key")
	out, _ := o.run(0, "stats", "--by", "owner", "--names", "--json")
	const busiest = `{"scope":"client:1","name":"Soandso","live":2,"expiring":0,"expired":0,"bytes":10}`
	testkit.Equal(t, "first", out[:len(busiest)], busiest)
}

const keysByOwner = "SELECT GROUP_CONCAT(character_id + bot_id + account_id, `key` ORDER BY character_id + bot_id + account_id, `key`) FROM data_buckets"

func TestDeletingOfManyOwners(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withPlayers()
	testkit.Contains(t, o.dry("delete", "client:*", "--all"), `would delete 5 buckets of client:* ("event_a", "tokens") in the database "databucket_`)
	testkit.Contains(t, o.dry("delete", "client:1", "tokens"), "would delete 1 bucket")
	testkit.Contains(t, o.refuses("delete", "client:*", "tokens"), "4 buckets", "--yes")
	o.run(1, "delete", "client:*", "--prefix", "%", "--yes")
	o.prints("deleted 1 bucket\n", "delete", "client:*", "event_a.b", "--yes")

	testkit.Contains(t, o.dry("purge", "--orphans"), "would delete 2 buckets of 2 missing owners")
	testkit.Contains(t, o.refuses("purge", "--orphans"), "--yes")
	o.prints("deleted 2 buckets\n", "purge", "--orphans", "--yes")
	testkit.Equal(t, "left", o.Text(keysByOwner), "1tokens,2tokens,3tokens,8tokens")
	o.prints("deleted 3 buckets\n", "delete", "client:*", "--prefix", "tok", "--yes")
	testkit.Contains(t, newOperator(t).refuses("purge", "--orphans", "--yes"), "needs EQEmu's tables")
}

func TestRenameNeverOverwrites(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withPlayers()
	o.Do("UPDATE data_buckets SET expires = 4000000000 WHERE character_id = 2")
	testkit.Contains(t, o.dry("rename", "client:*", "tokens", "event_a"), "would rename 3 buckets")
	testkit.Contains(t, o.refuses("rename", "client:*", "tokens", "event_a"), "--yes")
	o.prints("renamed 1 bucket\n", "rename", "client:1", "event_a.b", "event_a.c")
	o.prints(`{"c":"1"}`+"\n", "get", "client:1", "event_a")
	out, message := o.run(2, "rename", "client:*", "tokens", "event_a", "--yes")
	testkit.Contains(t, out+message, "renamed 3 buckets", "left client:1 \"tokens\": it has the new key already")
	o.prints("renamed 1 bucket\n", "rename", "bot:7", "tokens", "coins")
	o.run(1, "rename", "bot:7", "tokens", "coins")
	testkit.Equal(t, "keys", o.Text(keysByOwner), "1event_a,1tokens,2event_a,3event_a,4event_a,7coins,8tokens")
	testkit.Equal(t, "the row", o.Text("SELECT value, expires FROM data_buckets WHERE character_id = 2"), "10|4000000000")
}

func TestRenameCanChangeOnlyTheCase(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (id, `key`, value, character_id, expires) VALUES (7, 'epicflag', '1', 1, 0), (8, 'held', NULL, 1, 1)")
	for _, keys := range [][2]string{{"epicflag", "EpicFlag"}, {"epicflag", "ÉpicFlag"}, {"epicflag", "held"}} {
		o.prints("renamed 1 bucket\n", "rename", "client:1", keys[0], keys[1])
		testkit.Equal(t, "the row", o.Text("SELECT `key` FROM data_buckets WHERE id = 7"), keys[1])
	}
	testkit.Contains(t, o.refuses("rename", "client:1", "held", "held"), "new key already")
}

func TestLivingLeavesOutTheDeleted(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	testkit.Contains(t, o.refuses("list", "--living"), "character_data")
	o.withPlayers().Do("UPDATE data_buckets SET value = '500' WHERE character_id IN (3, 4)")
	o.shows("SCOPE KEY EXPIRES VALUE\nclient:2 tokens never 10\n", "list", "*", "--key", "tokens", "--top", "1", "--living")
	o.shows("SCOPE KEY EXPIRES VALUE\nclient:1 tokens never 9\nclient:2 tokens never 10\n", "list", "client:*", "--prefix", "tok", "--living")
}

func TestEveryQueryHasOurSessionSettings(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, character_id) SELECT 'k', n + 1 FROM " + testkit.Numbers(3) + " WHERE n < 150")
	dsn := "--dsn=" + testkit.WithParams(o.DSN, "sql_select_limit=100")
	out, _ := o.run(0, "stats", "--by", "owner", "--json", dsn)
	testkit.Equal(t, "owners", strings.Count(out, "\n"), 150)
	o.prints("deleted 150 buckets\n", "delete", "client:*", "--all", "--yes", dsn)
}

func TestALockedTableOfNamesDoesNotOutlastTheTimeout(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withPlayers()
	backup, err := o.Conn(t.Context())
	testkit.Must(t, err)
	defer backup.Close()
	_, err = backup.ExecContext(t.Context(), "LOCK TABLES character_data WRITE")
	testkit.Must(t, err)
	_, message := o.run(2, "get", "client:Soandso", "tokens", "--timeout", "4s")
	_, err = backup.ExecContext(t.Context(), "UNLOCK TABLES")
	testkit.Must(t, err)
	testkit.Contains(t, message, `client "Soandso"`)
}

func TestOlderTablesOfOwnersInAnyLanguage(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withPlayers() // which lack several columns
	o.Do("INSERT INTO bot_data VALUES (7, 'Fizz-deleted-1798700000')")
	o.prints("9\n", "get", "client:Soandso", "tokens", "--dsn", testkit.WithParams(o.DSN, "lc_messages=%27de_DE%27"))
	o.prints("", "list", "bot:*", "--living")
}
