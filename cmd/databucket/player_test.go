package main

import (
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

// withSoandso adds EQEmu's tables, and buckets whose values say if they are Soandso's (s), the account's (a) or another's (o).
func (o operator) withSoandso() operator {
	o.Do("CREATE TABLE character_data (id int PRIMARY KEY, account_id int, name varchar(64), ingame tinyint, deleted_at datetime) CHARSET latin1")
	o.Do("INSERT INTO character_data VALUES (42, 9, 'Soandso', 0, NULL), (4, 8, 'So', 0, NULL)")
	o.Do("CREATE TABLE bot_data (bot_id int PRIMARY KEY, owner_id int, name varchar(64))")
	o.Do("INSERT INTO bot_data VALUES (7, 42, 'Mine'), (8, 4, 'Theirs')")
	o.Do("CREATE TABLE account (id int PRIMARY KEY, name varchar(30))")
	o.Do("INSERT INTO account VALUES (8, 'so'), (9, 'soandso')")
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, bot_id, account_id) VALUES ('epic', 's', 42, 0, 0), ('epic', 'o', 4, 0, 0), " +
		"('stance', 's', 0, 7, 0), ('stance', 'o', 0, 8, 0), ('bank', 'a', 0, 0, 9), ('42-god_vxed', 's', 0, 0, 0), ('soandso-zimloro', 's', 0, 0, 0), " +
		"('lockout_42', 's', 0, 0, 0), ('142-god_vxed', 'o', 0, 0, 0), ('lockoutx42', 'o', 0, 0, 0), ('4-god_vxed', 'o', 0, 0, 0), ('a_42_b', 'o', 0, 0, 0)")
	return o
}

const allValues = "SELECT GROUP_CONCAT(value ORDER BY id SEPARATOR '') FROM data_buckets"

func TestAWholePlayer(t *testing.T) {
	o := newOperator(t).withSoandso()
	const own = "SCOPE KEY EXPIRES VALUE\nclient:42 epic never s\nbot:7 stance never s\naccount:9 bank never a\n"
	for _, scope := range []string{"player:Soandso", "Player: 42", "\ufeffplayer:\ufeffsoandso\u200b"} {
		o.shows(own+"global 42-god_vxed never s\nglobal lockout_42 never s\nglobal soandso-zimloro never s\n", "list", scope)
	}
	o.shows(own+"global a_42_b never o\nglobal soandso-zimloro never s\n", "list", "player:42", "--player-keys", "*_{id}_*, {name}-*")
	out, _ := o.run(0, "export", "player:42")
	testkit.Equal(t, "lines", strings.Count(out, "\n"), 6)
	for want, args := range map[string][]string{
		"neither {id} nor {name}": {"list", "player:42", "--player-keys", "*"}, "{ID}": {"list", "player:42", "--player-keys", "{ID}-*"},
		"need player:NAME": {"list", "client:42", "--player-keys", "{id}-*"}, "one name or id": {"erase", "player:*"}, "use delete": {"erase", "client:42", "--yes"},
		"such as client:42": {"set", "player:42", "k", "v"}, "no such name": {"list", "player:日本"}, "needs a name": {"list", "player:5", "--player-keys", "{name}-*"},
	} {
		testkit.Contains(t, o.refuses(args...), want)
	}

	o.run(0, "history", "enable")
	then := o.now()
	for _, repair := range [][]string{{"restore", "player:Soandso", "--at", then}, {"undo", "player:Soandso", "--since", then}} {
		o.Do("UPDATE data_buckets SET value = 'x'")
		testkit.Contains(t, o.refuses(repair...), `global "42-god_vxed"`, `global "lockout_42"`, `global "soandso-zimloro"`, "--yes")
		o.run(0, append(repair, "--yes")...)
		testkit.Equal(t, repair[0], o.Text(allValues), "sxsxxsssxxxx")
	}
	out, _ = o.run(0, "log", "player:42", "--key", "42-god_vxed")
	testkit.Contains(t, out, "42-god_vxed")
	o.run(0, "restore", "*", "--at", then, "--yes")
	testkit.Equal(t, "everyone", o.Text(allValues), "sosoasssoooo")
}

func TestReplacingAPlayerKeepsOtherGlobals(t *testing.T) {
	o := newOperator(t).withSoandso()
	export, _ := o.run(0, "export", "player:42")
	o.Do("UPDATE data_buckets SET value = 'x'")
	o.Do("INSERT INTO data_buckets (`key`, value) VALUES ('42-newer', 'x')")
	testkit.Contains(t, o.refuses("import", o.file(export), "--replace"), "deletes 5 other global buckets", "--scope player:NAME")
	o.run(0, "import", o.file(export), "--replace", "--scope", "player:42", "--yes")
	testkit.Equal(t, "values", o.Text(allValues), "sxsxxsssxxxx")
}

func TestErase(t *testing.T) {
	o := newOperator(t).withSoandso()
	o.prints(`{"deleted":5,"dry_run":true,"records":0}`+"\n", "erase", "player:42", "--dry-run", "--json")
	o.run(0, "history", "enable")
	o.Do("UPDATE data_buckets SET expires = 4000000000")
	o.Do("DELETE FROM data_buckets WHERE `key` = 'lockout_42'")
	o.Do("INSERT INTO data_buckets (`key`, value, expires) VALUES ('Soandso_expired', 's', 5), ('Soandso_placeholder', NULL, 1)")
	o.Do("INSERT INTO databucket_holds (kind, owner, token) VALUES ('client', 42, 1), ('bot', 7, 1), ('bot', 42, 1), ('client', 4, 1)")
	testkit.Contains(t, o.refuses("erase", "player:Soandso"), "cannot be undone", `global "lockout_42"`, "erase 4 buckets", "7 history records", "--yes")
	out, message := o.run(0, "erase", "player:Soandso", "--yes", "--reason", "request 17")
	testkit.Contains(t, out, "erased 4 buckets", "2 holds")
	testkit.Equal(t, "an undo is offered", strings.Contains(message, "undo --operation"), false)
	testkit.Equal(t, "rows", o.Text("SELECT COUNT(*), GROUP_CONCAT(value ORDER BY id) FROM data_buckets"), "7|o,o,a,o,o,o,o")
	testkit.Equal(t, "holds", o.Text("SELECT kind, owner FROM databucket_holds ORDER BY owner"), "client|4\nbot|42")
	out, _ = o.run(0, "log", "--json")
	testkit.Equal(t, "records", strings.Count(out, "\n"), 7)
	testkit.Equal(t, "the name is kept", strings.Contains(strings.ToLower(o.Text("SELECT * FROM databucket_history")), "soandso"), false)
	out, _ = o.run(0, "history", "operations")
	testkit.Contains(t, out, "erase player:42", "request 17")
}

func TestAChangeToSomeoneInTheGameWarns(t *testing.T) {
	o := newOperator(t).withSoandso()
	o.run(0, "history", "enable")
	then := o.now()
	o.Do("UPDATE character_data SET ingame = 1 WHERE id = 42")
	for _, args := range [][]string{
		{"set", "client:42", "k", "1"}, {"incr", "bot:7", "n"}, {"set", "account:9", "k", "1"}, {"rename", "client:42", "k", "j"}, {"delete", "client:42", "j"},
		{"copy", "client:4", "client:42", "--overwrite"}, {"restore", "client:42", "--at", then}, {"undo", "bot:*", "--since", then}, {"delete", "client:*", "epic"},
		{"import", o.file("Soandso"), "--key", "k", "--value", "1"},
	} {
		_, message := o.run(0, append(args, "--yes")...)
		testkit.Contains(t, message, "is in the game", "#reload data_buckets_cache global")
	}
	for _, scope := range []string{"client:4", "bot:8", "account:8", "global"} {
		_, message := o.run(0, "set", scope, "k", "1")
		testkit.Equal(t, scope+" has a warning", strings.Contains(message, "warning"), false)
	}
}

func TestBringingBackTheBucketsOfAGoneOwnerWarnsFirst(t *testing.T) {
	o := newOperator(t).withSoandso()
	o.Do("CREATE TABLE instance_list (id int PRIMARY KEY, zone int, start_time int unsigned, duration int unsigned, never_expires tinyint)")
	// 1 is live, 2 has run out, 3 is another zone's now, 4 begins after the records, and 5 is gone.
	o.Do("INSERT INTO instance_list VALUES (1, 202, 5, 0, 1), (2, 202, 5, 5, 0), (3, 99, 5, 0, 1), (4, 202, UNIX_TIMESTAMP() + 3600, 0, 1)")
	o.Do("INSERT INTO data_buckets (`key`, value, zone_id, instance_id) SELECT 'boss_dead', '1', 202, n FROM " + testkit.Numbers(1) + " WHERE n < 6")
	export, _ := o.run(0, "export")
	o.run(0, "history", "enable")
	then := o.now()
	_, message := o.run(0, "delete", "*", "--all", "--yes")
	o.Do("DELETE FROM character_data WHERE id = 4")
	for _, args := range [][]string{{"restore", "*", "--at", then}, undoLine(t, message), {"import", o.file(export), "--replace"}} {
		testkit.Contains(t, o.refuses(args...), "warning: zone:202:2, zone:202:3, zone:202:4, zone:202:5 are instances that have ended", "client:4 is not in character_data")
	}
}

func TestDoctorAndStatsSeeKeysThatNamePlayers(t *testing.T) {
	o := newOperator(t).withSoandso()
	o.Do("INSERT INTO data_buckets (`key`, value, expires) VALUES ('42-placeholder.x', NULL, 1)")
	out, _ := o.run(0, "doctor", "--check")
	testkit.Contains(t, out, "4 buckets in global keys that seem to name a player", "no cache and no holds")
	o.shows("KIND KEY OWNERS LIVE EXPIRING EXPIRED VALUES\nglobal #-god_vxed 1 3 0 0 3 B\nbot stance 2 2 0 0 2 B\n", "stats", "--by", "key", "--group", "--top", "2")
	out, _ = o.run(0, "stats", "--json")
	testkit.Contains(t, out, `{"kind":"total","owners":6,"live":12,"expiring":0,"expired":0,`)
	testkit.Contains(t, o.dry("purge"), "delete 1 expired row")
	o.Do("UPDATE data_buckets SET expires = 5 WHERE id = 1")
	testkit.Contains(t, o.refuses("doctor", "--check"), "found 1 problem")
}

func TestAPlayerWithAnAccentOverALatin1Connection(t *testing.T) {
	o := newOperator(t).withSoandso()
	o.Do("UPDATE character_data SET name = 'Zoë' WHERE id = 4")
	o.Do("INSERT INTO data_buckets (`key`, value) VALUES ('Zoë-flag', 'accent')")
	out, _ := o.run(0, "list", "player:4", "--dsn", testkit.WithParams(o.DSN, "charset=latin1"))
	testkit.Contains(t, out, "accent", "4-god_vxed")
}

func TestNoRowOfAPlayerIsPassedOverInSilence(t *testing.T) {
	o := newOperator(t).withSoandso()
	export, _ := o.run(0, "export", "client:42")
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, bot_id, account_id) VALUES ('', 's', 42, 0, 0), (NULL, 's', 42, 0, 0), (NULL, 's', 0, 7, 0), " +
		"('two', 'x', 42, 8, 0), ('two', 'x', 4, 7, 0), ('null', 'x', 42, 0, NULL), ('42-null', 'x', 0, 0, NULL), ('42-null', 'o', 4, 0, NULL)")
	testkit.Contains(t, o.refuses("copy", "client:42", "client:4"), "nothing was copied", "it is empty or NULL")
	for _, args := range [][]string{{"delete", "client:42", "--all"}, {"import", o.file(export), "--replace"}} {
		testkit.Contains(t, o.refuses(args...), "2 rows with no scope or no key will stay")
	}
	testkit.Contains(t, o.dry("erase", "player:42"), "erase 8 buckets")
	out, message := o.run(0, "erase", "player:42", "--yes")
	testkit.Contains(t, out+message, "erased 8 buckets", "4 rows with no scope or no key will stay")
	testkit.Equal(t, "values", o.Text(allValues), "ooaooooxxxxo")
}
