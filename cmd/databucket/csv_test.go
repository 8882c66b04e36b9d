package main

import (
	"encoding/csv"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/databucket/databucket/internal/testkit"
)

// A sheet is a file from list, as a spreadsheet has it.
type sheet [][]string

func (o operator) sheet(args ...string) sheet {
	o.t.Helper()
	out, _ := o.run(0, append([]string{"list", "--csv"}, args...)...)
	cells, err := csv.NewReader(strings.NewReader(out)).ReadAll()
	testkit.Must(o.t, err)
	return cells
}

// with returns a copy with one cell edited. The first bucket is in row 1.
func (s sheet) with(row int, column, text string) sheet {
	s = slices.Clone(s)
	s[row] = slices.Clone(s[row])
	s[row][slices.Index(s[0], column)] = text
	return s
}

func (s sheet) String() string {
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll(s) // a Builder never fails
	return text.String()
}

const valuesAndExpiries = "SELECT GROUP_CONCAT(value, '/', expires ORDER BY id) FROM data_buckets"

func TestAnEditedSheetKeepsWhatPlayersEarned(t *testing.T) {
	t.Parallel()
	o := newOperator(t).withPlayers()
	o.Do("UPDATE data_buckets SET expires = 4000000000 WHERE character_id = 1")
	s := o.sheet("client:*", "--key", "tokens", "--names")
	testkit.Contains(t, s.String(), "scope,name,key,value,expires,was,check\nclient:1,Soandso,tokens,9,4000000000,9,", "\nclient:4,,tokens,1,0,1,")
	o.Do("UPDATE data_buckets SET value = '77' WHERE character_id IN (2, 4)")
	edited := o.file(s.with(1, "value", "90").with(2, "value", "100").String() + ",Other,gift,1,,\n")
	testkit.Contains(t, o.dry("import", edited, "--csv"), "would write 2 buckets", "leave 1 conflict")
	out, message := o.run(2, "import", edited, "--csv", "--overwrite")
	testkit.Equal(t, "result", out, "wrote 2 buckets; skipped 2 unedited rows\n")
	testkit.Contains(t, message, `left client:2 "tokens"`, "it is now 77")
	const rows = valuesAndExpiries + " WHERE character_id > 0 AND `key` <> 'event_a'"
	testkit.Equal(t, "rows", o.Text(rows), "90/4000000000,77/0,x/0,77/0,1/0")
	out, _ = o.run(2, "import", edited, "--csv")
	testkit.Contains(t, out, "wrote 0 buckets; 2 had that value already")
	o.run(0, "import", o.file("scope,key,value,was\nclient:1,tokens,91,90"), "--csv")
	o.run(0, "import", o.file("scope,key,value\nclient:1,tokens,92"), "--csv", "--overwrite")
	o.run(0, "import", o.file(`{"scope":"client:1","key":"tokens","value":"93"}`), "--overwrite")
	testkit.Equal(t, "with no expiry given", o.Text(rows), "93/4000000000,77/0,x/0,77/0,1/0")
	o.run(0, "import", o.file("scope,key,value\nclient:1,tokens,94"), "--csv", "--replace", "--yes")
	testkit.Equal(t, "and replacing", o.Text(rows), "94/4000000000,77/0,x/0,77/0,1/0")
}

func TestASheetChangesOnlyWhatWasEdited(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, value, expires) SELECT CONCAT('k', n), '1', 4000000000 FROM " + testkit.Numbers(1) + " WHERE n BETWEEN 1 AND 7 ORDER BY n")
	s := o.sheet().with(1, "value", "2").with(2, "expires", "4000000002").with(3, "value", "2").with(3, "expires", "never").
		with(4, "expires", "4000000002").with(6, "expires", "4000000002").with(7, "expires", "1000000000")
	o.Do("UPDATE data_buckets SET expires = 4100000000 WHERE `key` IN ('k1', 'k4', 'k5')") // renewals
	o.Do("UPDATE data_buckets SET value = '5' WHERE `key` = 'k2'")
	o.Do("DELETE FROM data_buckets WHERE `key` = 'k6'")
	out, message := o.run(2, "import", o.file(s.String()), "--csv")
	testkit.Contains(t, out+message, "wrote 3 buckets; skipped 1 unedited row", `left global "k4"`, `left global "k6"`, `left global "k7"`)
	testkit.Equal(t, "rows", o.Text(valuesAndExpiries), "2/4100000000,5/4000000002,2/0,1/4100000000,1/4100000000,1/4000000000")
}

func TestASpoiltSheetIsRefused(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Do("INSERT INTO data_buckets (`key`, value, character_id, expires) VALUES ('tokens', '1250', 1, 4000000000), ('tokens', '30', 2, 0), ('title', 'Sir', 2, 0)")
	s := o.sheet()
	for _, formatted := range []string{"1,250", "1.250", "1 250", "1\u00a0250", "1'250", "1250.00", "1,250.00", "$1,250", "1.250,00 €", "125000%", "(1250)", "01250", "06/03/1903", "1.25E+03"} {
		testkit.Contains(t, o.refuses("import", o.file(s.with(1, "value", formatted).String()), "--csv"), "line 2:", "number")
	}
	for want, content := range map[string]string{
		"line 4: the value's cell is empty": s.with(3, "value", "").String(),
		"line 3: its scope, key, was":       s.with(2, "value", "60").with(2, "was", "60").String(),
		"line 4: its scope, key, was":       strings.ReplaceAll(s.String(), "Sir", ""),
		"line 2: its scope, key, was":       strings.ReplaceAll(s.String(), "1", "3"),
		"its expires cell is empty":         s.with(1, "expires", "").String(),
		"formatted number":                  "scope,key,value\nclient:2,tokens,30.00\n",
		"its value's cell is empty":         "scope,key,value\nclient:2,title,\n",
	} {
		testkit.Contains(t, o.refuses("import", o.file(content), "--csv", "--overwrite"), want)
	}
	// A format on every column changes no row's meaning.
	s = s.with(1, "value", "1,250.00").with(1, "was", "1,250.00").with(1, "expires", "4,000,000,000.00").with(2, "was", "30.00").with(2, "value", "31").with(2, "expires", "0.00")
	o.prints("wrote 2 buckets; skipped 1 unedited row\n", "import", o.file(s.with(3, "value", "'").String()), "--csv")
	testkit.Equal(t, "rows", o.Text(valuesAndExpiries), "1250/4000000000,31/0,/0")
}

func TestFilesSurviveWindows(t *testing.T) {
	t.Parallel()
	o, path := newOperator(t), filepath.Join(t.TempDir(), "out.csv")
	o.prints("", "set", "global", "k", "Café😀")
	o.prints(`{"scope":"global","key":"k","value":"Caf\u00e9\ud83d\ude00","expires":0}`+"\n", "export")
	const content = "scope,key,value,expires\nglobal,k,Café😀,0\n"
	o.prints(content, "export", "--csv")
	o.prints("", "export", "-o", path)
	redirected, err := os.Create(path + ".txt")
	testkit.Must(t, err)
	cmd := o.command("export", "--csv")
	cmd.Stdout = redirected
	testkit.Must(t, errors.Join(cmd.Run(), redirected.Close()))
	for _, name := range []string{path, redirected.Name()} {
		text, err := os.ReadFile(name)
		testkit.Must(t, err)
		testkit.Equal(t, name, string(text), "\ufeff"+content)
	}
}

func TestAListOfNamesGrantsAFlag(t *testing.T) {
	t.Parallel()
	for _, names := range []string{"Soandso\r\n other \r\n\r\n", "\ufeffName\nSoandso\nclient:2"} {
		o := newOperator(t).withPlayers()
		o.prints("wrote 2 buckets\n", "import", o.file(names), "--key", "event_a.air", "--value", "007")
		o.prints(`{"air":"007","b":"1"}`+"\n", "get", "client:1", "event_a")
		o.prints("007\n", "get", "client:2", "event_a.air")
		o.prints(`{"expired":0,"unchanged":2,"written":0}`+"\n", "import", o.file(names), "--key", "event_a.air", "--value", "007", "--json")
	}
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	const plain = "name,key,value\nSoandso,é,\"a,; b\"\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("name\tkey\tvalue\r\nSoandso\té\ta,; b\r\n")
	testkit.Must(t, err)
	o := newOperator(t).withPlayers()
	for _, content := range []string{plain, "\ufeff" + plain, utf16, "\nVALUE;Key;Scope;;\r\n;;;;\r\n\"a,; b\";é ;Client: Soandso;;", "name, key, expires, value\n1, é, 4000000000.0, \"a,; b\"\n"} {
		path := filepath.Join(t.TempDir(), "sheet.CSV")
		testkit.Must(t, os.WriteFile(path, []byte(content), 0o600))
		o.prints("wrote 1 bucket\n", "import", path)
		o.prints("a,; b\n", "get", "client:1", "é")
		o.prints("", "delete", "client:1", "é")
	}
	const head = "scope,key,value,expires\nglobal,good,1,0\n"
	for want, content := range map[string]string{
		`unknown column "expire"`: "scope,key,value,expire\n", "twice": "scope,key,KEY,value\n", "give --value": "scope,key\n", "give --key": "scope,value\n",
		"whose the buckets are": "key,value\n", "CR alone": "scope,key,value\rglobal,k,v\r", "line 3: the row ends before its value": head + "global,k",
		"line 3: the row has a cell that is in no column": head + "global,k,1,000,0", "line 3: it is not UTF-8": head + "global,k,\xe9,0",
		`not "1.8E+09"`: head + "global,k,v,1.8E+09", `not "600"`: head + "global,k,v,600", `not "01/02/2030"`: head + "global,k,v,01/02/2030",
		"begins or ends with a space": head + "global,k,v ,0", "line 3: extraneous or missing": head + "global,k,\"v,0\nglobal,j,v,0\n",
		"no such name": head + "client:Nobody,k,v,0", "many owners": head + "client:*,k,v,0", "the same bucket as line 2": head + "global,GOOD,2,0",
		`rounded a long number to "7.65612E+16"`: head + "global,k,7.65612E+16,0", `to "1,2E+11"`: "scope;key;value;was\nglobal;k;1,2E+11;'123456789012",
		`client:1 is named "Soandso" here`: "scope,name,key,value\nclient:1,Other,k,v",
	} {
		testkit.Contains(t, o.refuses("import", o.file(content), "--csv"), want, "nothing was imported")
	}
	testkit.Contains(t, o.refuses("import", o.file(head), "--value", "1"), "would not be used", "leave out --value")
	testkit.Contains(t, o.refuses("import", o.file("scope,key,value,was\nglobal,k,1,2\n"), "--csv", "--replace", "--yes"), "take one from export")

	cmd := o.command("import", "-", "--csv")
	cmd.Stdin = io.MultiReader(strings.NewReader(head+`global,k,"`), endless{})
	out, _ := cmd.CombinedOutput()
	testkit.Contains(t, string(out), "after line 2: a row is over 1 MB")
}

// withRiskyCells adds keys and values that spreadsheets like to change.
func (o operator) withRiskyCells() operator {
	for i, text := range []string{"=1+1", "007", "7.10", "1e5", "18446744073709551615", "123456789012", "-5", "+5", "-x", "@a", "TRUE", "1/2", "Mar5", "12:30", "5%", "$5",
		"1,000", "(5)", "2026-12-25", "'tis", "''", " a", "a ", `"quoted"`, "a,b;c", "two\nlines", "a\r\nb", "a\tb", "\x00\x1b[2J", "é日本😀", `{"a":"007"}`, "#N/A", "42-god_vxed"} {
		o.Do("INSERT INTO data_buckets (`key`, value, expires, character_id) VALUES (?, ?, ?, ?)", text, text, 4000000000*(i%2), i)
	}
	o.Do("INSERT INTO data_buckets (`key`, value, zone_id, instance_id) VALUES ('empty', '', 202, 5)")
	return o
}

func TestACSVExportIsABackup(t *testing.T) {
	t.Parallel()
	from, to, path := newOperator(t).withRiskyCells(), newOperator(t), filepath.Join(t.TempDir(), "all.csv")
	from.prints("", "export", "-o", path)
	to.prints("wrote 34 buckets\n", "import", path)
	testkit.Equal(t, "rows", to.Text(liveRows), from.Text(liveRows))
	to.prints("wrote 0 buckets; 34 had that value already\n", "import", path, "--overwrite")
	testkit.Contains(t, from.refuses("export", "-o", path, "--json"), "FILE.jsonl")
}

// The spreadsheet is too large a program to need in every test run.
func TestLargeLibreOfficeRoundTrip(t *testing.T) {
	t.Parallel()
	if os.Getenv("DATABUCKET_TEST_LARGE") == "" {
		t.Skip("set DATABUCKET_TEST_LARGE, and install LibreOffice")
	}
	o, fresh, dir := newOperator(t).withRiskyCells(), newOperator(t), t.TempDir()
	o.prints("", "list", "-o", filepath.Join(dir, "list.csv"))
	o.prints("", "export", "-o", filepath.Join(dir, "export.csv"))
	office := func(args ...string) {
		cmd := exec.CommandContext(t.Context(), "soffice", append([]string{"--headless", "-env:UserInstallation=file://" + dir + "/profile"}, args...)...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("soffice: %v\n%s", err, out)
		}
	}
	// Commas, UTF-8, US English, and at its worst: it detects dates and runs formulas.
	const asCSV, toCSV = "--infilter=CSV:44,34,76,1,,1033,false,true,false,false,false,0,true", "csv:Text - txt - csv (StarCalc):59,34,76"
	office(asCSV, "--convert-to", "ods", "list.csv", "export.csv")
	office("--convert-to", toCSV, "--outdir", "saved", "list.ods", "export.ods")
	out, message := o.run(0, "import", filepath.Join(dir, "saved", "list.csv"))
	testkit.Equal(t, "import", out+message, "wrote 0 buckets; skipped 34 unedited rows\n")
	fresh.run(0, "import", filepath.Join(dir, "saved", "export.csv"))
	testkit.Equal(t, "rows", fresh.Text(liveRows), o.Text(liveRows))

	// Now with a number format on every number, as when someone selects all and presses the button for thousands.
	o.Do("INSERT INTO data_buckets (`key`, value, expires, npc_id) VALUES ('tokens', '1250', 4000000000, 1), ('tokens', '30', 0, 2)")
	o.prints("", "list", "-o", filepath.Join(dir, "counters.csv"))
	office(asCSV, "--convert-to", "fods", "counters.csv")
	book, err := os.ReadFile(filepath.Join(dir, "counters.fods"))
	testkit.Must(t, err)
	formatted := strings.NewReplacer("</office:automatic-styles>", `<number:number-style style:name="N99">`+
		`<number:number number:decimal-places="2" number:min-decimal-places="2" number:min-integer-digits="1" number:grouping="true"/></number:number-style>`+
		`<style:style style:name="thousands" style:family="table-cell" style:data-style-name="N99"/></office:automatic-styles>`,
		`<table:table-cell office:value-type="float"`, `<table:table-cell table:style-name="thousands" office:value-type="float"`).Replace(string(book))
	for name, content := range map[string]string{"formatted": formatted, "edited": strings.Replace(formatted, `office:value="1250"`, `office:value="1300"`, 1)} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name+".fods"), []byte(content), 0o600))
	}
	office("--convert-to", toCSV, "--outdir", "saved", "formatted.fods", "edited.fods")
	saved, err := os.ReadFile(filepath.Join(dir, "saved", "formatted.csv"))
	testkit.Must(t, err)
	testkit.Contains(t, string(saved), "1,250.00;4,000,000,000.00;1,250.00", "30.00;0.00;30.00")
	o.prints("wrote 0 buckets; skipped 36 unedited rows\n", "import", filepath.Join(dir, "saved", "formatted.csv"))
	testkit.Contains(t, o.refuses("import", filepath.Join(dir, "saved", "edited.csv")), `"1,300.00" looks like a formatted number`)
}
