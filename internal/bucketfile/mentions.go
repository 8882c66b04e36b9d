package bucketfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/words"
)

// A Mention is a line that names a history record.
type Mention struct {
	Line       int
	ID         int64
	Scope, Key string // empty if the file does not say
}

// MentionAdvice describes a good file of records.
const MentionAdvice = "want a file from `databucket log --json` or `databucket log --csv`, with whole lines removed"

// ReadMentions visits the lines of a file of history records. log writes either
// format under any name, so the first character says which it is.
func ReadMentions(r io.Reader, visit func(m Mention, bad error) error) error {
	text := bufio.NewReader(DecodeText(r))
	start, err := text.Peek(1024)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		return eachLine(text, func(number int, line []byte) error {
			var object struct {
				ID         int64
				Scope, Key string
			}
			bad := json.Unmarshal(line, &object)
			if bad == nil && object.ID == 0 {
				bad = errors.New(`"id" is missing`)
			}
			return visit(Mention{number, object.ID, object.Scope, object.Key}, bad)
		})
	}
	var columns header
	return eachRow(text, func(line int, cells []string, bad error) error {
		if columns == nil {
			columns = header{}
			for i, cell := range cells {
				columns[strings.ToLower(words.Tidy(cell))] = i
			}
			if _, ok := columns["id"]; !ok {
				return errors.Join(bad, fmt.Errorf("line %d names no id column; %s", line, MentionAdvice))
			}
			return nil
		}
		cell := func(column string) (text string) {
			if i, ok := columns[column]; ok && i < len(cells) {
				text, _, _ = fromCell(cells[i]) // a cell that is spoilt is not compared
			}
			return text
		}
		id, err := strconv.ParseInt(words.Tidy(cell("id")), 10, 64)
		if bad == nil && err != nil {
			bad = fmt.Errorf("the id must be a whole number, not %.40q", cell("id"))
		}
		return visit(Mention{line, id, cell("scope"), cell("key")}, bad)
	})
}
