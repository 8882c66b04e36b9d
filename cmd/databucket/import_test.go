package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/databucket/databucket/internal/testkit"
)

const liveRows = "SELECT HEX(`key`), SHA2(COALESCE(value, ''), 256), COALESCE(expires, 0), account_id, character_id, npc_id, bot_id, zone_id, instance_id " +
	"FROM data_buckets WHERE COALESCE(expires, 0) <> 1 ORDER BY id"

func TestExportThenImportReproducesOddBuckets(t *testing.T) {
	t.Parallel()
	from, to := newOperator(t), newOperator(t)
	for i, key := range []string{"plain", "a.b", ".", "it's %_\\", "space ", "é😀\ufffd", "\x00\n", strings.Repeat("日", 100)} {
		from.Do("INSERT INTO data_buckets (`key`, value, expires, npc_id) VALUES (?, ?, ?, ?)", key, key+"<&>\u2028", uint32(1<<32-1), i)
	}
	from.Do("INSERT INTO data_buckets (`key`, value, expires, account_id, character_id, bot_id, zone_id, instance_id) VALUES "+
		"('null', NULL, NULL, 18446744073709551615, 0, 0, 0, 0), ('n', '7.10', 0, 0, 42, 0, 0, 0), ('full', ?, 0, 0, 0, 7, 0, 0), "+
		"('z', '', 0, 0, 0, 0, 202, 5), ('expired', '', 1, 0, 0, 0, 0, 0)", strings.Repeat("\x01", 65535))
	export, _ := from.run(0, "export")
	to.prints("wrote 12 buckets\n", "import", to.file(export))
	testkit.Equal(t, "rows", to.Text(liveRows), from.Text(liveRows))
	from.prints(`{"scope":"client:42","key":"n","value":"7.10","expires":0}`+"\n", "export", "client:42")
}

func TestExportReportsWhatItCannotRepresent(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("ALTER TABLE data_buckets MODIFY value mediumtext")
	o.Do("INSERT INTO data_buckets (id, `key`, value, account_id, character_id, bot_id) VALUES " +
		"(1, 'two', '', 0, 1, 1), (2, 'null', '', NULL, 0, 0), (3, NULL, '', 0, 0, 0), (4, 'huge', REPEAT('x', 65536), 0, 0, 0), (5, 'good', '日', 0, 0, 0)")
	out, message := o.run(2, "export")
	testkit.Equal(t, "export", out, `{"scope":"global","key":"good","value":"\u65e5","expires":0}`+"\n")
	testkit.Contains(t, message, "row 1,", "row 2,", "row 3,", `global "huge"`, "left out the 4 rows")
	_, message = o.run(0, "export", "client:1")
	testkit.Contains(t, message, "1 row of no scope")
	for _, args := range [][]string{{"export"}, {"copy", "global", "bot:2"}} {
		testkit.Contains(t, o.refuses(append(args, "--dsn", testkit.WithParams(o.DSN, "charset=latin1"))...), "cannot spell the text of row 5")
	}
}

func TestImportTakesFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	const lines = "\r\n" + `{"scope": "global", "key": "é", "value": 7.10, "expires": "4000000000"}` + "\r\n \r\n" +
		`{"Value": 18446744073709551617, "key": 5, "scope": "bot:7", "expires": null}` + "\r\n" +
		"\ufeff" + `{"scope":"bot:7","key":"5","value":"18446744073709551617"}` + "\r\n" +
		`{"scope":"global","key":"old","value":"","expires":1.5e9}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lines)
	testkit.Must(t, err)
	for _, content := range []string{lines, "\ufeff" + lines, utf16} {
		o := newOperator(t)
		o.prints(`{"expired":1,"unchanged":1,"written":2}`+"\n", "import", o.file(content), "--json")
		testkit.Equal(t, "rows", o.Text("SELECT `key`, value, expires, bot_id FROM data_buckets ORDER BY id"), "é|7.10|4000000000|0\n5|18446744073709551617|0|7")
	}
}

func TestImportLeavesExistingBucketsAlone(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints("", "set", "global", "k", "old")
	file := o.file(`{"scope":"global","key":"K","value":"new"}`)
	o.prints("wrote 0 buckets; left alone 1 that existed (see --overwrite)\n", "import", file)
	o.prints("old\n", "get", "global", "k")
	o.prints("wrote 1 bucket\n", "import", file, "--overwrite")
	o.prints("new\n", "get", "global", "k")
	_, message := o.run(0, "import", o.file(`{"scope":"global","key":" k","value":"v"}`))
	testkit.Contains(t, message, `(" k") will be stored as written`)
}

func TestImportNamesEachBadLineAndWritesNothing(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("ALTER TABLE data_buckets CONVERT TO CHARACTER SET latin1")
	var file strings.Builder
	for i := range 1500 { // more than one batch
		fmt.Fprintf(&file, `{"scope":"global","key":"k%d","value":"v"}`+"\n", i)
	}
	const start = `{"scope":"global","key":"k",`
	bad := [][2]string{
		{start + `"value":"v"`, "want one whole JSON object"},
		{start + `"value":"v"} {}`, "want one whole JSON object"},
		{`[]`, "want one whole JSON object"},
		{start + `"value":null}`, `"value" is missing`},
		{start + `"value":{}}`, `"value" must be a string or a number`},
		{start + `"value":"a","value":"b"}`, `"value" is given twice`},
		{start + `"value":"v","expire":5}`, `unknown field "expire"`},
		{start + `"value":"v","expires":1700000000000}`, `"expires" must be`},
		{start + `"value":"v","expires":"NaN"}`, `"expires" must be`},
		{start + `"value":"\ud800"}`, `"value" has half a surrogate pair`},
		{start + "\"value\":\"\xe9\"}", "it is not UTF-8"},
		{start + `"value":"😀"}`, `global "k": invalid value: the latin1 character set`},
		{`{"scope":"client:0","key":"k","value":"v"}`, `parse scope "client:0"`},
		{`{"scope":"global","key":"","value":"v"}`, `global "": invalid key`},
		{`{"scope":"global","key":"K7","value":"other"}`, "the same bucket as line 8,"},
	}
	for _, line := range bad {
		file.WriteString(line[0] + "\n")
	}
	message := o.refuses("import", o.file(file.String()))
	for i, line := range bad {
		testkit.Contains(t, message, fmt.Sprintf("line %d: %s", 1501+i, line[1]))
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("x", len(p))), nil }

func TestImportRefusesAnEndlessLine(t *testing.T) {
	t.Parallel()
	cmd := newOperator(t).command("import", "-")
	cmd.Stdin = io.MultiReader(strings.NewReader("\n"), endless{})
	out, _ := cmd.CombinedOutput()
	testkit.Equal(t, "status", cmd.ProcessState.ExitCode(), 2)
	testkit.Contains(t, string(out), "line 2 is over 1 MB")
}

func TestLongWorkShowsProgressAndStopsAtCtrlC(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	cmd, temp := o.command("import", "-"), t.TempDir()
	cmd.Env = append(cmd.Env, "TMPDIR="+temp)
	stdin, err := cmd.StdinPipe() // stays open, so the work cannot end
	testkit.Must(t, err)
	stderr, err := cmd.StderrPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())
	_, err = io.WriteString(stdin, `{"scope":"global","key":"k","value":"v"}`+"\n")
	testkit.Must(t, err)
	messages := bufio.NewReader(stderr)
	line, err := messages.ReadString('\n')
	testkit.Must(t, err)
	testkit.Contains(t, line, "checking: ")
	testkit.Must(t, cmd.Process.Signal(os.Interrupt))
	rest, err := io.ReadAll(messages)
	testkit.Must(t, err)
	testkit.Fails(t, cmd.Wait(), "exit status 2")
	testkit.Contains(t, string(rest), "interrupted: nothing was imported")
	left, err := os.ReadDir(temp)
	testkit.Must(t, err)
	testkit.Equal(t, "temporary files", len(left), 0)
	testkit.Equal(t, "rows", o.dump(), "")
}

func TestExportLeavesAWholeFileOrNone(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints("", "set", "client:1", "k", "v")
	o.prints("", "set", "bot:1", "k", "v")
	path := o.file("last night's")
	holds := func(want string) {
		t.Helper()
		text, err := os.ReadFile(path)
		files, dirErr := os.ReadDir(filepath.Dir(path))
		testkit.Must(t, errors.Join(err, dirErr))
		testkit.Equal(t, "the folder", fmt.Sprint(len(files), " ", string(text)), "1 "+want)
	}
	o.Do("INSERT INTO data_buckets (`key`, character_id, bot_id) VALUES ('two', 1, 1)")
	o.prints("", "set", "global", "k", "日")
	testkit.Contains(t, o.refuses("export", "-o", path, "--dsn", testkit.WithParams(o.DSN, "charset=latin1")), "was not written")
	holds("last night's")
	o.prints("", "delete", "global", "k")
	testkit.Contains(t, o.refuses("export", "-o", path), `key "two"`, "both client:1 and bot:1", "left out the 1 row")
	holds(`{"scope":"client:1","key":"k","value":"v","expires":0}` + "\n" + `{"scope":"bot:1","key":"k","value":"v","expires":0}` + "\n")
	o.prints("", "export", "client:*", "-o", path)
	holds(`{"scope":"client:1","key":"k","value":"v","expires":0}` + "\n")
	testkit.Contains(t, o.refuses("export", "-o", filepath.Dir(path)), "no plain file")
}

func TestImportChoosesAndReplaces(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	file := o.file(`{"scope":"client:1","key":"a","value":"1"}
		{"scope":"client:2","key":"a","value":"2"}
		{"scope":"Character:1","key":"b","value":"3"}`)
	const rows = "SELECT character_id, `key`, value FROM data_buckets ORDER BY 1, 2"
	testkit.Contains(t, o.dry("import", file), "would write 3 buckets")
	testkit.Contains(t, o.refuses("import", file, "--as", "client:9"), "choose with --scope")
	o.prints("wrote 1 bucket\n", "import", file, "--scope", "client:1", "--key", "B", "--as", "client:9")
	o.Do("INSERT INTO data_buckets (`key`, value, character_id) VALUES ('a', 'x', 1), ('newer', 'x', 1), ('a', 'x', 2)")

	testkit.Contains(t, o.dry("import", file, "--replace"), `write 3 buckets ("a", "b") and delete 1 bucket ("newer") of 2 owners`)
	testkit.Contains(t, o.refuses("import", file, "--replace"), "--yes")
	testkit.Contains(t, o.refuses("import", file, "--replace", "--key", "a", "--yes"), "other keys")
	testkit.Contains(t, o.refuses("import", file, "--replace", "--scope", "client:9", "--yes"), "replaces nothing")
	testkit.Contains(t, o.refuses("import", o.file("\ufeff\n"), "--replace", "--as", "client:9", "--yes"), "the file is empty")
	_, message := o.run(0, "import", o.file(""))
	testkit.Contains(t, message, "the file is empty")
	o.prints("wrote 2 buckets and deleted 1 bucket of 1 owner\n", "import", file, "--replace", "--scope", "client:1", "--yes")
	testkit.Equal(t, "rows", o.Text(rows), "1|a|1\n1|b|3\n2|a|x\n9|b|3")
}

func TestImportOfAnotherFormatSaysSoBriefly(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	message := o.refuses("import", o.file("scope,key,value\n"+strings.Repeat("client:1,k,v\n", 3000)))
	testkit.Contains(t, message, "line 1:", "3,001 bad lines, of which 3 are shown", `{"scope":"client:42"`)
	testkit.Equal(t, "lines", strings.Count(message, "\n"), 4)

	misnamed := filepath.Join(t.TempDir(), "export.csv")
	testkit.Must(t, os.WriteFile(misnamed, []byte(`{"scope":"global","key":"k","value":"v"}`), 0o600))
	testkit.Contains(t, o.refuses("import", misnamed), "JSON and not CSV", "--csv=false")
	o.prints("wrote 1 bucket\n", "import", misnamed, "--csv=false")
}

func TestOverwritingAsksOnATerminal(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, value, character_id) VALUES ('k', 'old', 1), ('k', 'other', 2)")
	file := o.file(`{"scope":"client:1","key":"k","value":"new"}`)
	testkit.Contains(t, o.onTerminal(2, "n\n", "import", file, "--overwrite"), "Go ahead?", "nothing was imported")
	testkit.Contains(t, o.onTerminal(2, "n\n", "copy", "client:2", "client:1", "--overwrite"), "Go ahead?", "nothing was copied")
	o.prints("old\n", "get", "client:1", "k")
	testkit.Contains(t, o.onTerminal(0, "y\n", "import", file, "--overwrite"), "wrote 1 bucket")
}
