package bucketfile

import (
	"encoding/csv"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestOnlyCellsAtRiskAreMarked(t *testing.T) {
	for _, text := range []string{"", "0", "-5", "12345678901", "done", "42-god_vxed", "monster1", `{"a":"1"}`, "[1,2]", "two\nlines", "日本"} {
		testkit.Equal(t, "cell", toCell(text), text)
	}
	for _, text := range []string{"=1+1", "+1", "-x", "@SUM(A1)", "007", "7.10", "1e5", "-0", "123456789012", "1,000", "5%", "$5", "1/2", "12:30",
		"2026-12-25T14:00", "Mar5", "1-January", "5 PM", "TRUE", " a", "a ", "#N/A", "'tis"} {
		testkit.Equal(t, "cell", toCell(text), "'"+text)
	}
	testkit.Equal(t, "cell", toCell("a\r\n\x1b"), `'escaped:"a\r\n\x1b"`)
	for cell, want := range map[string]string{"'tis": "'tis", "'8": "8", "007": "007"} {
		text, _, err := fromCell(cell)
		testkit.Must(t, err)
		testkit.Equal(t, cell, text, want)
	}
}

func TestAnyTextComesBackFromACell(t *testing.T) {
	pieces := []string{"'", `"`, "escaped:", " ", "\r", "\n", "\t", "\x00", "\ufeff", "\u202e", "=", "0", "7", ".", ",", "e", "x", "é", `\`, "true"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		var text string
		for range random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		var file strings.Builder
		testkit.Must(t, csv.NewWriter(&file).WriteAll([][]string{{"k", toCell(text)}}))
		cells, err := csv.NewReader(strings.NewReader(file.String())).Read()
		testkit.Must(t, err)
		got, _, err := fromCell(cells[1])
		testkit.Must(t, err)
		testkit.Equal(t, "text", got, text)
	}
}
