package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestGetSetIncrDelete(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	out, _ := o.run(1, "get", "client:42", "flag")
	testkit.Equal(t, "an absent value", out, "")
	o.prints("", "set", "client:42", "flag", "")
	o.prints("\n", "get", "client:42", "FLAG")
	o.prints("", "set", "client:42", "pop.flags.air", "-1")
	o.prints(`{"air":"-1"}`+"\n", "get", "client:42", "pop.flags")
	o.prints("", "set", "--literal", "--", "client:42", "pop.old", "--json")
	o.run(1, "get", "client:42", "pop.old")
	o.prints(`{"scope":"client:42","key":"pop.old","value":"--json","expires":0}`+"\n", "get", "client:42", "pop.old", "--literal", "--json")
	o.prints("", "delete", "client:42", "pop.old", "--literal")
	o.run(1, "delete", "client:42", "pop.old", "--literal")

	o.prints("5\n", "incr", "global", "kills", "5", "--ttl", "H6")
	o.prints("6\n", "incr", "global", "kills")
	o.prints(`{"sum":-4}`+"\n", "incr", "global", "kills", "--json", "-10")
	o.prints("", "set", "global", "kills", "0", "--keep-expiry")
	testkit.Equal(t, "hours left", o.Text("SELECT value, ROUND((expires - UNIX_TIMESTAMP()) / 3600) FROM data_buckets WHERE `key` = 'kills'"), "0|6")
}

func TestBadInputChangesNothing(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints("", "set", "global", "name", "abc")
	for want, args := range map[string][]string{
		"client id":         {"set", "client:0", "k", "v"},
		"101 characters":    {"set", "global", strings.Repeat("k", 101), "v"},
		"not valid UTF-8":   {"set", "global", "k", "\xff"},
		"invalid expiry":    {"set", "global", "k", "v", "--ttl", "soon"},
		"usage: databucket": {"set", "global", "k"},
		"not an integer":    {"incr", "global", "name"},
		"whole number":      {"incr", "global", "n", "-1.5"},
		"path conflict":     {"set", "global", "name.x", "v"},
		"give --all":        {"delete", "global", "--prefix", "", "--yes"},
		"instance 0":        {"delete", "--instance", "0", "--yes"},
		"got 1 arguments":   {"delete", "global", "--yes"},
		"got 2 arguments":   {"delete", "global", "name", "--all", "--yes"},
		"both global":       {"copy", "global", "global"},
		"no database":       {"set", "global", "k", "v", "--dsn", ""},
		"unknown command":   {"lsit"},
		"put -- before":     {"set", "global", "k", "-x"},
	} {
		testkit.Contains(t, o.refuses(args...), want)
	}
}

func TestTerminalGetsNoControlCharacters(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	const text = "\x1b[2J\u009b\x7f\u202e\r\n\té"
	o.prints("", "set", "global", "k\x1b", text)
	o.prints(text+"\n", "get", "global", "k\x1b")
	testkit.Equal(t, "get", o.onTerminal(0, "", "get", "global", "k\x1b"), `\x1b[2J\u009b\x7f\u202e\r\n\té`+"\r\n")
	testkit.Contains(t, o.onTerminal(0, "", "list"), `k\x1b  never    \x1b[2J\u009b\x7f\u202e\r\n\té`)
	testkit.Contains(t, o.onTerminal(0, "", "export"), `"key":"k\u001b","value":"\u001b[2J\u009b\u007f\u202e\r\n\t\u00e9"`)
	testkit.Contains(t, o.onTerminal(2, "", "import", "\x1b[2J"), `\x1b[2J`)
}

func TestList(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, expires) VALUES " +
		"('a_b', '100%', 0, 0), ('axb', 'Soandso', 0, 0), ('A_longer', 'x', 42, 0), ('a_gone', 'x', 0, 1)")
	const header = "SCOPE   KEY  EXPIRES  VALUE\n"
	o.prints(header+"global  a_b  never    100%\n", "list", "global", "--prefix", "A_")
	o.prints(header+"global  a_b  never    100%\n", "list", "--contains", "%")
	o.prints(header+"global  axb  never    Soandso\n", "list", "--contains", "soAND")
	o.prints("SCOPE      KEY       EXPIRES  VALUE\nglobal     a_b       never    100%\nclient:42  A_longer  never    x\n", "list", "--prefix", "a_")
	o.prints(`{"scope":"client:42","key":"A_longer","value":"x","expires":0}`+"\n", "list", "client:42", "--json")
	o.prints("", "list", "bot:1")
}

func TestDeletingManyNeedsAConfirmation(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, zone_id, instance_id) VALUES ('a_1', 0, 0), ('a_2', 0, 0), ('ab', 0, 0), ('a_3', 1, 5), ('a_4', 1, 0)")
	testkit.Contains(t, o.refuses("delete", "global", "--prefix", "a_"), "2 buckets", "--yes")
	testkit.Contains(t, o.refuses("delete", "--instance", "5"), "1 bucket of instance 5")
	testkit.Contains(t, o.onTerminal(2, "\n", "delete", "global", "--all"), "delete 3 buckets of global", "nothing was deleted")
	testkit.Contains(t, o.onTerminal(0, "y\n", "delete", "global", "--prefix", "a_"), "deleted 2 buckets")
	o.prints(`{"deleted":1}`+"\n", "delete", "--instance", "5", "--yes", "--json")
	o.run(1, "delete", "bot:1", "--all", "--yes")
	testkit.Equal(t, "keys", o.Text("SELECT `key` FROM data_buckets ORDER BY id"), "ab\na_4")
}

func TestCopyStatsPurge(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, expires) VALUES " +
		"('a.b', 'from', 42, 4000000000), ('both', 'from', 42, 0), ('gone', 'from', 42, 1), ('both', 'to', 43, 0), ('g', '', 0, 0)")
	const copied = "SELECT `key`, value, expires FROM data_buckets WHERE character_id = 43 ORDER BY `key`"
	o.prints("wrote 1 bucket; left alone 1 that existed (see --overwrite)\n", "copy", "client:42", "client:43")
	testkit.Equal(t, "copy", o.Text(copied), "a.b|from|4000000000\nboth|to|0")
	o.prints("wrote 1 bucket; 1 had that value already\n", "copy", "client:42", "client:43", "--overwrite")
	testkit.Equal(t, "copy", o.Text(copied), "a.b|from|4000000000\nboth|from|0")
	o.run(1, "copy", "client:44", "client:43")

	out, _ := o.run(0, "stats")
	testkit.Equal(t, "stats", regexp.MustCompile(" +").ReplaceAllString(out, " "),
		"KIND OWNERS LIVE EXPIRING EXPIRED VALUES\nclient 2 4 2 1 20 B\nglobal 1 1 0 0 0 B\ntotal 3 5 2 1 20 B\n")
	o.prints("deleted 1 expired row\n", "purge")
	out, _ = o.run(0, "stats", "--json")
	testkit.Contains(t, out, `{"kind":"total","owners":3,"live":5,"expiring":2,"expired":0,"bytes":16}`)
}

func TestTTLOfZeroIsAmbiguous(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints("", "set", "client:50", "epic", "done", "--ttl", "1h")
	for _, ttl := range []string{"0", "0s", "D0", "0.0", "-1"} {
		testkit.Contains(t, o.refuses("set", "client:50", "epic", "done", "--ttl", ttl), "ambiguous", "never")
	}
	testkit.Contains(t, o.refuses("incr", "client:50", "n", "--ttl", "0"), "ambiguous")
	testkit.Contains(t, o.refuses("set", "client:51", "cooldown", "1", "--ttl", "6M"), "mo for months, or min for minutes")
	o.prints("", "set", "client:50", "epic", "done", "--ttl", "Never")
	testkit.Equal(t, "expiry", o.Text("SELECT expires FROM data_buckets"), "0")
}

func TestAnOldDottedRowPointsToLiteral(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints("", "set", "client:1", "epic1.5", "old", "--literal")
	for _, name := range []string{"get", "delete"} {
		_, message := o.run(1, name, "client:1", "epic1.5")
		testkit.Contains(t, message, "--literal")
	}
	for _, name := range []string{"set", "incr"} {
		testkit.Contains(t, o.refuses(name, "client:1", "epic1.5", "1"), "--literal")
	}
	o.prints("", "set", "client:1", "epic1.5", "new", "--literal=false")
	out, message := o.run(0, "get", "client:1", "epic1.5")
	testkit.Contains(t, out+message, "new\n", "--literal")
}

func TestLongValuesAreCutOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	o, long := newOperator(t), strings.Repeat("日本", 3000)
	o.prints("", "set", "global", "k", long)
	screen := o.onTerminal(0, "", "list")
	testkit.Equal(t, "the row", strings.Split(screen, "\r\n")[1], "global  k    never    "+strings.Repeat("日本", 24)+"…")
	testkit.Contains(t, o.onTerminal(0, "", "get", "global", "k"), long)
	out, _ := o.run(0, "list")
	testkit.Contains(t, out, long)
}

func TestNoArgumentIsDropped(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withPlayers()
	for want, args := range map[string][]string{
		"--key is given twice":    {"list", "--key", "a", "--key=b"},
		"--output is given twice": {"export", "-o", "a", "--output", "b"},
		"--ttl is given twice":    {"set", "global", "k", "v", "--ttl", "1h", "--ttl", "2h"},
		"would not be used":       {"delete", "client:1", "tokens", "--names"},
		"--names needs --json":    {"get", "client:1", "tokens", "--names"},
		"--names needs --by":      {"stats", "--names"},
		"--group needs":           {"stats", "--group"},
		"--top needs":             {"stats", "--top", "1"},
		"not both":                {"list", "--csv", "--json"},
		"the key is empty":        {"delete", "client:*", "", "--yes"},
		"before its dot":          {"delete", "client:*", ".b", "--yes"},
		"need player:NAME":        {"delete", "--instance", "5", "--player-keys", "{id}-*"},
		"none of the others":      {"log", "--follow", "--until", "1h"},
	} {
		testkit.Contains(t, o.refuses(args...), want)
	}
	const named = `{"scope":"client:2","key":"tokens","value":"10","expires":0,"name":"Other"}` + "\n"
	o.prints(named, "get", "client:2", "tokens", "--names", "--json")
	o.prints(named, "export", "client:2", "--names")
	o.run(0, "import", o.file(named))
	o.prints("", "list", "client:3", "--key", "tokens", "--top", "1")
	_, message := o.run(0, "incr", "client:2", "tokens", "--ttl", "1h")
	testkit.Contains(t, message, "--ttl is not used")
}

func TestSetNeverEndsAnExpiryInPassing(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, value, expires) VALUES ('lockout', '1', 4000000000), ('pop', '{}', 4000000000), ('over', '1', 5)")
	for _, value := range []string{"1", "2"} {
		testkit.Contains(t, o.refuses("set", "global", "lockout", value), "would make it permanent", "--keep-expiry", "--ttl")
	}
	o.prints("", "set", "global", "lockout", "2", "--keep-expiry")
	o.prints("", "set", "global", "pop.air", "1")
	o.prints("", "set", "global", "over", "2")
	testkit.Equal(t, "rows", o.Text(valuesAndExpiries), `2/4000000000,{"air":"1"}/4000000000,2/0`)
	o.prints("", "set", "global", "lockout", "3", "--ttl", "forever")
	o.prints("", "set", "global", "over", "3", "--ttl", "2096-10-02 07:06:41")
	testkit.Equal(t, "rows", o.Text(valuesAndExpiries), `3/0,{"air":"1"}/4000000000,3/4000000001`)
}
