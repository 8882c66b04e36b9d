package main

import (
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

// withSoandso adds EQEmu's tables, and buckets whose values say if they are Soandso's (s), the account's (a) or another's (o).
func (o operator) withSoandso() operator {
	o.Do("CREATE TABLE character_data (id int PRIMARY KEY, account_id int, name varchar(64), ingame tinyint, deleted_at datetime, last_login int unsigned) CHARSET latin1")
	o.Do("INSERT INTO character_data VALUES (42, 9, 'Soandso', 0, NULL, 0), (4, 8, 'So', 0, NULL, UNIX_TIMESTAMP() - 700)")
	o.Do("CREATE TABLE bot_data (bot_id int PRIMARY KEY, owner_id int, name varchar(64))")
	o.Do("INSERT INTO bot_data VALUES (7, 42, 'Mine'), (8, 4, 'Theirs')")
	o.Do("CREATE TABLE account (id int PRIMARY KEY, name varchar(30))")
	o.Do("INSERT INTO account VALUES (8, 'so'), (9, 'soandso')")
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, bot_id, account_id) VALUES ('epic', 's', 42, 0, 0), ('epic', 'o', 4, 0, 0), " +
		"('stance', 's', 0, 7, 0), ('stance', 'o', 0, 8, 0), ('bank', 'a', 0, 0, 9), ('42-god_vxed', 's', 0, 0, 0), ('Soandso-zimloro', 's', 0, 0, 0), " +
		"('lockout_42', 's', 0, 0, 0), ('142-god_vxed', 'o', 0, 0, 0), ('lockoutx42', 'o', 0, 0, 0), ('4-god_vxed', 'o', 0, 0, 0), ('a_42_b', 'o', 0, 0, 0)")
	return o
}

const allValues = "SELECT GROUP_CONCAT(value ORDER BY id SEPARATOR '') FROM data_buckets"

func TestAWholePlayer(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withSoandso()
	const own = "SCOPE KEY EXPIRES VALUE\nclient:42 epic never s\nbot:7 stance never s\naccount:9 bank never a\n"
	for _, scope := range []string{"player:Soandso", "Player: 42", "\ufeffplayer:\ufeffsoandso\u200b"} {
		o.shows(own+"global 42-god_vxed never s\nglobal a_42_b never o\nglobal lockout_42 never s\nglobal Soandso-zimloro never s\n", "list", scope)
	}
	o.shows(own+"global a_42_b never o\nglobal Soandso-zimloro never s\n", "list", "player:42", "--player-keys", "*_{id}_*, {name}-*")
	o.shows(own+"global 42-god_vxed never s\n", "list", "player:42", "--player-keys", "*{id}-*")
	out, message := o.run(0, "export", "player:42")
	testkit.Equal(t, "lines", strings.Count(out, "\n"), 4)
	testkit.Contains(t, message, "2 global keys", `"lockout_42", which matches '*_{id}'`)
	out, _ = o.run(0, "export", "player:42", "--key", "LOCKOUT_42")
	testkit.Equal(t, "lines with a chosen key", strings.Count(out, "\n"), 5)
	for want, args := range map[string][]string{
		"neither {id} nor {name}": {"list", "player:42", "--player-keys", "*"}, "{ID}": {"list", "player:42", "--player-keys", "{ID}-*"},
		"need player:NAME": {"list", "client:42", "--player-keys", "{id}-*"}, "one name or id": {"erase", "player:*"}, "use delete": {"erase", "client:42", "--yes"},
		"such as client:42": {"set", "player:42", "k", "v"}, "no such name": {"list", "player:日本"}, "needs a name": {"list", "player:5", "--player-keys", "{name}-*"},
		"neither the id nor a name": {"erase", "player:42", "--key", "142-god_vxed", "--yes"},
	} {
		testkit.Contains(t, o.refuses(args...), want)
	}

	o.run(0, "history", "enable")
	then := o.now()
	for _, repair := range [][]string{{"restore", "player:Soandso", "--at", then}, {"undo", "player:Soandso", "--since", then}} {
		o.Do("UPDATE data_buckets SET value = 'x'")
		testkit.Contains(t, o.refuses(repair...), `global "42-god_vxed"`, `global "Soandso-zimloro"`, `2. global "lockout_42", which matches`, "--yes")
		o.run(0, append(repair, "--yes")...)
		testkit.Equal(t, repair[0], o.Text(allValues), "sxsxxssxxxxx")
		o.run(0, append(repair, "--yes", "--key", "lockout_42")...)
		testkit.Equal(t, repair[0]+" of a chosen key", o.Text(allValues), "sxsxxsssxxxx")
	}
	out, _ = o.run(0, "log", "player:42")
	testkit.Contains(t, out, "42-god_vxed", "lockout_42", "a_42_b")
	o.run(0, "restore", "*", "--at", then, "--yes")
	testkit.Equal(t, "everyone", o.Text(allValues), "sosoasssoooo")
}

const globalKeys = "SELECT GROUP_CONCAT(`key` ORDER BY id SEPARATOR ' ') FROM data_buckets WHERE character_id + bot_id + account_id = 0"

// withBank adds character 4, whose id and name are in other owners' keys.
func (o operator) withBank() operator {
	o.Do("CREATE TABLE character_data (id int PRIMARY KEY, name varchar(64))")
	o.Do("INSERT INTO character_data VALUES (4, 'Bank'), (12, 'Other')")
	o.run(0, "history", "enable")
	for _, key := range strings.Fields("4-epic 0-4-0-pop Bank_title 12-epic_stage_4 event_phase_4 guild_7_bank bank-hours Bänk-note") {
		o.Do("INSERT INTO data_buckets (`key`, value) VALUES (?, '1')", key)
	}
	o.Do("INSERT INTO data_buckets (`key`, value, character_id) VALUES ('own', '1', 4)")
	return o
}

func TestAGuessNeverDestroys(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withBank()
	const others = "12-epic_stage_4 event_phase_4 guild_7_bank bank-hours Bänk-note"
	then := o.now()
	for _, repair := range [][]string{{"restore", "player:4", "--at", then}, {"undo", "player:4", "--since", then}} {
		o.Do("UPDATE data_buckets SET value = '2'")
		_, message := o.run(0, append(repair, "--yes")...)
		testkit.Contains(t, message, "4 global keys", `"12-epic_stage_4", which matches '*_{id}'`, `"guild_7_bank", which matches '*_{name}'`, `"bank-hours"`)
		testkit.Equal(t, repair[0], o.Text(allValues), "111222221")
	}
	records := func() string {
		return o.Text("SELECT COUNT(*) FROM databucket_history WHERE FIND_IN_SET(`key`, ?)", strings.ReplaceAll(others, " ", ","))
	}
	before := records()
	out, message := o.run(2, "erase", "player:Bank", "--yes")
	testkit.Contains(t, out+message, "erased 1 bucket", "left the 7 global keys", `"4-epic", which matches '{id}-*'`, `"event_phase_4"`)
	o.run(2, "erase", "player:Bank", "--yes", "--key", "Bank_title", "--key", "4-epic")
	testkit.Equal(t, "after choosing by flag", o.Text(globalKeys), "0-4-0-pop "+others)
	testkit.Contains(t, o.onTerminal(2, "1\ny\n", "erase", "player:Bank"), `1. global "0-4-0-pop"`, "erased 1 bucket", "left the 4 global keys")
	testkit.Equal(t, "after choosing on a terminal", o.Text(globalKeys), others)
	testkit.Equal(t, "the others' records", records(), before)
	testkit.Equal(t, "all records", o.Text("SELECT COUNT(*) FROM databucket_history WHERE id > 0 AND `key` <> ''"), before)
}

func TestTheOperatorsPatternsAreSure(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withBank()
	cmd := o.command("erase", "player:Bank", "--yes")
	cmd.Env = append(cmd.Env, "DATABUCKET_PLAYER_KEYS={id}-*, {name}_*,{name}-*")
	testkit.Must(t, cmd.Run())
	testkit.Equal(t, "keys", o.Text(globalKeys), "0-4-0-pop 12-epic_stage_4 event_phase_4 guild_7_bank Bänk-note")
	testkit.Equal(t, "records", o.Text("SELECT COUNT(*) FROM databucket_history WHERE id > 0 AND `key` <> ''"), "5")
}

func TestErasingADeletedCharacter(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("CREATE TABLE character_data (id int PRIMARY KEY, name varchar(64), deleted_at datetime)")
	o.Do("INSERT INTO character_data VALUES (5, 'Tavish-deleted-1798700000', NOW()), (6, 'Mira-deleted-1798700000', NOW()), (7, 'Mira', NULL)")
	o.run(0, "history", "enable")
	o.Do("INSERT INTO data_buckets (`key`, value) VALUES ('Tavish-contact', 'a'), ('Tav-contact', 'b'), ('Mira-contact', 'c')")
	_, message := o.run(2, "erase", "player:5", "--yes")
	testkit.Contains(t, message, `"Tavish-contact"`)
	o.run(0, "erase", "player:Tavish", "--former-name", "Tav", "--player-keys", "{name}-*", "--yes")
	// The name has gone to another character, so neither it nor a pattern says whose the key is.
	testkit.Contains(t, o.refuses("erase", "player:Mira", "--yes"), "player:6 (deleted), player:7")
	testkit.Contains(t, o.refuses("erase", "player:6", "--player-keys", "{name}-*", "--yes"), `"Mira-contact"`)
	testkit.Contains(t, o.refuses("erase", "player:5", "--former-name", "Mira", "--player-keys", "{name}-*", "--yes"), `"Mira-contact"`)
	testkit.Equal(t, "keys", o.Text(globalKeys), "Mira-contact")
	testkit.Equal(t, "records", o.Text("SELECT GROUP_CONCAT(`key`) FROM databucket_history WHERE id > 0 AND `key` <> ''"), "Mira-contact")
}

func TestReplacingAPlayer(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withSoandso()
	export, _ := o.run(0, "export", "player:42")
	onlyClient, _ := o.run(0, "export", "client:42")
	o.Do("UPDATE data_buckets SET value = 'x'")
	o.Do("INSERT INTO data_buckets (`key`, value) VALUES ('42-newer', 'x')")
	testkit.Contains(t, o.refuses("import", o.file(export), "--replace", "--yes"), "would delete 6 other global buckets", "--scope player:NAME")
	o.run(0, "import", o.file(export), "--replace", "--scope", "player:42", "--yes")
	testkit.Equal(t, "values", o.Text(allValues), "sxsxxssxxxxx")
	out, message := o.run(0, "import", o.file(onlyClient), "--replace", "--scope", "player:Soandso", "--yes")
	testkit.Contains(t, out+message, "deleted 3 buckets", `"lockout_42", which matches`)
	testkit.Equal(t, "keys", o.Text(globalKeys), "lockout_42 142-god_vxed lockoutx42 4-god_vxed a_42_b")
	testkit.Equal(t, "bots", o.Text("SELECT bot_id FROM data_buckets WHERE bot_id > 0"), "8")
}

func TestImportingOnAServerWithOtherIDs(t *testing.T) {
	t.Parallel()
	from := newOperator(t).withSoandso()
	for _, format := range []string{"--json", "--csv"} {
		to := newOperator(t)
		to.Do("CREATE TABLE character_data (id int PRIMARY KEY, name varchar(64))")
		to.Do("INSERT INTO character_data VALUES (42, 'Stranger'), (77, 'Soandso'), (78, 'Twin'), (79, 'So')")
		file := func(args ...string) []string {
			out, _ := from.run(0, append([]string{"export", "--names", format}, args...)...)
			return []string{"import", to.file(out), format}
		}
		client, player := file("client:42"), file("player:42")
		testkit.Contains(t, to.refuses(client...), `client:42 is named "Stranger" here`, "--as")
		testkit.Contains(t, to.refuses(file("client:4")...), `"So" is client:79 here`)
		testkit.Contains(t, to.refuses(append(player, "--scope", "global")...), `"42-god_vxed" does not have the id`)
		to.run(0, append(client, "--as", "client:Soandso")...)
		_, message := to.run(0, append(player, "--as", "player:Twin")...)
		testkit.Contains(t, message, "bot:7 is not imported")
		testkit.Equal(t, "rows", to.Text("SELECT character_id, `key` FROM data_buckets ORDER BY id"), "77|epic\n78|epic\n0|78-god_vxed\n0|Twin-zimloro")
	}
}

func TestErase(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withSoandso()
	erase := []string{"erase", "player:Soandso", "--player-keys", "{id}-*,*_{id},{name}-*,{name}_*"}
	o.prints(`{"deleted":5,"dry_run":true,"left":0,"records":0}`+"\n", append(erase, "--dry-run", "--json")...)
	o.run(0, "history", "enable")
	o.Do("UPDATE data_buckets SET expires = 4000000000")
	o.Do("DELETE FROM data_buckets WHERE `key` = 'lockout_42'")
	o.Do("INSERT INTO data_buckets (`key`, value, expires) VALUES ('Soandso_expired', 's', 5)")
	o.Do("INSERT INTO databucket_holds (kind, owner, token) VALUES ('client', 42, 1), ('bot', 7, 1), ('bot', 42, 1), ('client', 4, 1)")
	testkit.Contains(t, o.refuses(erase...), "cannot be undone", `global "lockout_42"`, "erase 4 buckets", "7 history records", "--yes")
	out, message := o.run(0, append(erase, "--yes", "--reason", "request 17")...)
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
	t.Parallel()
	o := newOperator(t).withSoandso()
	o.run(0, "history", "enable")
	then := o.now()
	o.Do("UPDATE character_data SET last_login = UNIX_TIMESTAMP() - 60 WHERE id = 42")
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
	t.Parallel()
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
	t.Parallel()
	o := newOperator(t).withSoandso()
	o.Do("INSERT INTO data_buckets (`key`, value, expires) VALUES ('42-cooldown.x', '', UNIX_TIMESTAMP() - 2), ('', NULL, UNIX_TIMESTAMP() - 2)")
	out, _ := o.run(0, "doctor", "--check")
	testkit.Contains(t, out, "4 buckets in global keys that seem to name a player", "no cache and no holds")
	o.shows("KIND KEY OWNERS LIVE EXPIRING EXPIRED VALUES\nglobal #-god_vxed 1 3 0 0 3 B\nbot stance 2 2 0 0 2 B\n", "stats", "--by", "key", "--group", "--top", "2")
	out, _ = o.run(0, "stats", "--json")
	testkit.Contains(t, out, `{"kind":"total","owners":6,"live":12,"expiring":0,"expired":2,`)
	testkit.Contains(t, o.dry("purge"), "delete 2 expired rows")
	o.Do("UPDATE data_buckets SET expires = 5 WHERE id = 1")
	testkit.Contains(t, o.refuses("doctor", "--check"), "found 1 problem")
}

func TestAPlayerWithAnAccentOverALatin1Connection(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withSoandso()
	o.Do("UPDATE character_data SET name = 'Zoë' WHERE id = 4")
	o.Do("INSERT INTO data_buckets (`key`, value) VALUES ('Zoë-flag', 'accent')")
	out, _ := o.run(0, "list", "player:4", "--dsn", testkit.WithParams(o.DSN, "charset=latin1"))
	testkit.Contains(t, out, "accent", "4-god_vxed")
}

func TestNoRowOfAPlayerIsPassedOverInSilence(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withSoandso()
	export, _ := o.run(0, "export", "client:42")
	o.Do("UPDATE data_buckets SET expires = 4000000000 WHERE character_id = 42")
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, bot_id, account_id) VALUES ('', 's', 42, 0, 0), (NULL, 's', 42, 0, 0), (NULL, 's', 0, 7, 0), " +
		"('two', 'x', 42, 8, 0), ('two', 'x', 4, 7, 0), ('null', 'x', 42, 0, NULL), ('42-null', 'x', 0, 0, NULL), ('42-null', 'o', 4, 0, NULL)")
	testkit.Contains(t, o.refuses("copy", "client:42", "client:4"), "nothing was copied", "it is empty or NULL")
	for _, args := range [][]string{{"delete", "client:42", "--all"}, {"import", o.file(export), "--replace"}} {
		testkit.Contains(t, o.refuses(args...), "2 rows with no scope or no key will stay")
	}
	testkit.Contains(t, o.dry("erase", "player:42", "--player-keys", "{id}-*,*_{id},{name}-*"), "erase 8 buckets")
	out, message := o.run(0, "erase", "player:42", "--player-keys", "{id}-*,*_{id},{name}-*", "--yes")
	testkit.Contains(t, out+message, "erased 8 buckets", "4 rows with no scope or no key will stay")
	testkit.Equal(t, "values", o.Text(allValues), "ooaooooxxxxo")
}
