package main

import (
	"bufio"
	"cmp"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

// A table aligns its columns, a block of rows at a time and
// so in constant memory. On a terminal it cuts values to fit one line.
type table struct {
	out    *os.File // nil is standard output
	header []string // printed before the first row, if there is one
	values int      // how many columns, at the end, may be cut
	rows   [][]string
	held   int // bytes in rows
}

func (t *table) row(cells ...string) error {
	if t.header != nil {
		t.rows, t.header = append(t.rows, t.header), nil
	}
	for i := range cells {
		cells[i] = escape(cells[i])
		t.held += len(cells[i]) + 16
	}
	t.rows = append(t.rows, cells)
	if t.held < tableBlock {
		return nil
	}
	return t.flush()
}

const (
	tableBlock = 1 << 20 // bytes
	gap        = 2
)

func (t *table) flush() error {
	file := cmp.Or(t.out, os.Stdout)
	if t.values > 0 && len(t.rows) > 0 && isTerminal(file) {
		t.cutValues()
	}
	out := bufio.NewWriter(file) // which keeps the first error for its Flush
	aligned := tabwriter.NewWriter(out, 0, 0, gap, ' ', 0)
	for _, cells := range t.rows {
		_, _ = aligned.Write([]byte(strings.Join(cells, "\t") + "\n"))
	}
	t.rows, t.held = nil, 0
	_ = aligned.Flush()
	return out.Flush()
}

// cutValues shares what the other columns leave of the line among the values.
func (t *table) cutValues() {
	room, _, _ := term.GetSize(int(os.Stdout.Fd()))
	if room <= 0 {
		room = 120
	}
	first := len(t.rows[0]) - t.values
	for column := range first {
		widest := slices.MaxFunc(t.rows, func(a, b []string) int { return utf8.RuneCountInString(a[column]) - utf8.RuneCountInString(b[column]) })
		room -= utf8.RuneCountInString(widest[column]) + gap
	}
	room = max(16, (room+gap)/t.values-gap)
	for _, cells := range t.rows {
		values := cells[first:]
		if len(values) == 2 {
			values[0], values[1] = fromDifference(values[0], values[1], room)
		}
		for i := range values {
			values[i] = cut(values[i], room)
		}
	}
}

// fromDifference drops the start that an old and a new value share, if it would hide the change.
func fromDifference(old, new string, room int) (string, string) {
	a, b := []rune(old), []rune(new)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if same < room/2 || max(len(a), len(b)) <= room {
		return old, new
	}
	return "…" + string(a[same-room/3:]), "…" + string(b[same-room/3:])
}

// cut shortens text to so many cells of a terminal.
func cut(text string, cells int) string {
	end := 0
	for i, r := range text {
		if cells > 0 {
			end = i
		}
		cells--
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			cells--
		}
		if cells < 0 {
			return text[:end] + "…"
		}
	}
	return text
}

// named puts a name after the scope that is cells[at], if --names asks for that.
func (a *app) named(at int, name string, cells ...string) []string {
	if !a.names {
		return cells
	}
	return slices.Insert(cells, at+1, name)
}
