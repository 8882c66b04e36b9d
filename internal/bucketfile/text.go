package bucketfile

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/words"
)

// MaxLine is well over the longest line of a file: two full values with every byte escaped.
const MaxLine = 1 << 20

var errNotUTF8 = errors.New("it is not UTF-8; save the file as UTF-8")

// DecodeText drops a byte-order mark, and decodes the UTF-16 that Windows saves with one.
func DecodeText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// checkUTF8 refuses a bucket that no file of ours can hold.
func checkUTF8(b databucket.Bucket) error {
	if utf8.ValidString(b.Key) && utf8.ValidString(b.Value) {
		return nil
	}
	return fmt.Errorf("%s %q is not UTF-8 over this connection, so JSON and CSV cannot hold it; leave charset out of the DSN", b.Scope, b.Key)
}

// eachLine visits the lines of decoded text that are not blank.
func eachLine(r io.Reader, visit func(number int, line []byte) error) error {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 1<<16), MaxLine)
	number := 1
	for ; scanner.Scan(); number++ {
		// Files that were joined have a byte-order mark at the start of each.
		line := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
		if len(line) == 0 || scanner.Err() != nil {
			continue
		}
		if err := visit(number, line); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over 1 MB; want one bucket on each line", number)
	}
	return scanner.Err()
}

// A rowLimit fails once a row is too long, because a quote that never closes would make the whole file one row.
type rowLimit struct {
	io.Reader
	read int // since the last row ended
}

var errLongRow = errors.New("a row is over 1 MB; look for a quote that is not closed")

func (l *rowLimit) Read(p []byte) (int, error) {
	if l.read > MaxLine {
		return 0, errLongRow
	}
	n, err := l.Reader.Read(p)
	l.read += n
	return n, err
}

// eachRow visits the rows of decoded CSV that are not blank. A row that cannot be
// read comes with the reason, and no cells. The first row shows the separator,
// which spreadsheets choose by the user's language.
func eachRow(r io.Reader, visit func(line int, cells []string, bad error) error) error {
	limit := &rowLimit{Reader: r}
	buffered := bufio.NewReader(limit)
	start, err := buffered.Peek(1024)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	first, _, _ := strings.Cut(strings.TrimLeft(string(start), " \r\n"), "\n")
	rows := csv.NewReader(buffered)
	rows.FieldsPerRecord, rows.ReuseRecord = -1, true
	if i := strings.IndexAny(first, ",;\t"); i >= 0 {
		rows.Comma = rune(first[i])
		rows.TrimLeadingSpace = rows.Comma != '\t' && strings.HasPrefix(first[i+1:], " ") // as in "name, key, value"
	}
	for line := 0; ; {
		cells, err := rows.Read()
		limit.read = 0
		parseErr, unreadable := errors.AsType[*csv.ParseError](err)
		switch {
		case unreadable:
			line = parseErr.StartLine
			err = visit(line, nil, fmt.Errorf(`%w; put such a cell in double quotes, and write each " in it twice`, parseErr.Err))
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("after line %d: %w", line, err)
		case slices.ContainsFunc(cells, func(cell string) bool { return !utf8.ValidString(cell) }):
			line, _ = rows.FieldPos(0)
			err = visit(line, nil, errNotUTF8)
		case !isBlank(cells):
			line, _ = rows.FieldPos(0)
			err = visit(line, cells, nil)
		}
		if err != nil {
			return err
		}
	}
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return words.Tidy(cell) != "" })
}

// BadLines is the error for a file with lines that cannot be used.
type BadLines struct {
	Lines  []string // the first few of each sort, as in "line 7: the key is empty"
	Count  int64
	Advice string // describes a good file

	bySort map[string]int
}

// Add notes a bad line.
func (b *BadLines) Add(line int, why error) {
	const mostShown, mostOfASort = 20, 3
	if b.Count++; len(b.Lines) == mostShown {
		return
	}
	if b.bySort == nil {
		b.bySort = map[string]int{}
	}
	sort := fmt.Sprintf("%.16s", words.Cause(why))
	if b.bySort[sort]++; b.bySort[sort] <= mostOfASort {
		b.Lines = append(b.Lines, fmt.Sprintf("line %d: %s", line, words.Cause(why)))
	}
}

// OrNil returns b as an error, or nil if no line is bad.
func (b *BadLines) OrNil() error {
	if b.Count == 0 {
		return nil
	}
	return b
}

// Error counts the lines, and does not list them.
func (b *BadLines) Error() string {
	text := words.Count(b.Count, "bad line")
	if int64(len(b.Lines)) < b.Count {
		text += fmt.Sprintf(", of which %d are shown", len(b.Lines))
	}
	if b.Advice != "" {
		text += "; " + b.Advice
	}
	return text
}
