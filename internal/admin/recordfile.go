package admin

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/history"
)

// A mention is a line that names a history record.
type mention struct {
	line       int
	id         int64
	scope, key string // empty if the file does not say
}

// ReadRecordIDs reads a file from log --json or log --csv. Each line's scope and
// key must be those of the record with its id, so that a file from another
// database, or one whose columns were sorted apart, undoes nothing. If any line
// is bad, the error is a [*BadLines].
func (a *Admin) ReadRecordIDs(ctx context.Context, r io.Reader) (ids []int64, err error) {
	bad := &BadLines{format: "; want a file from `databucket log --json` or `databucket log --csv`, with whole lines removed"}
	var pending []mention
	verify := func() error {
		first := len(ids)
		for _, m := range pending {
			ids = append(ids, m.id)
		}
		records, err := a.History.Records(ctx, ids[first:])
		for _, m := range pending {
			switch i := slices.IndexFunc(records, func(r history.Record) bool { return r.ID == m.id }); {
			case i < 0:
				bad.add(m.line, fmt.Errorf("history has no record %d; it may have been pruned", m.id))
			case m.scope != "" && tidyScope(m.scope) != records[i].Scope.String() || m.key != "" && tidy(m.key) != tidy(records[i].Key):
				bad.add(m.line, fmt.Errorf("the scope or key is not that of record %d, which is about %s %q", m.id, records[i].Scope, records[i].Key))
			}
		}
		pending = pending[:0]
		return err
	}
	err = eachMention(r, func(m mention, why error) error {
		if why != nil {
			bad.add(m.line, why)
		} else if pending = append(pending, m); len(pending) == pageSize {
			return verify()
		}
		return nil
	})
	if err == nil && len(pending) > 0 {
		err = verify()
	}
	switch {
	case err != nil:
		return nil, err
	case bad.Count > 0:
		return nil, bad
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func eachMention(r io.Reader, visit func(m mention, bad error) error) error {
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
			return visit(mention{number, object.ID, object.Scope, object.Key}, bad)
		})
	}
	var columns header
	return eachRow(text, func(line int, cells []string, bad error) error {
		if columns == nil {
			columns = header{}
			for i, cell := range cells {
				columns[strings.ToLower(tidy(cell))] = i
			}
			if _, ok := columns["id"]; !ok {
				return errors.Join(bad, fmt.Errorf("line %d names no id column; want a file from `databucket log --json` or `databucket log --csv`", line))
			}
			return nil
		}
		cell := func(column string) (text string) {
			if i, ok := columns[column]; ok && i < len(cells) {
				text, _, _ = fromCell(cells[i]) // a cell that is spoilt is not compared
			}
			return text
		}
		id, err := strconv.ParseInt(tidy(cell("id")), 10, 64)
		if bad == nil && err != nil {
			bad = fmt.Errorf("the id must be a whole number, not %.40q", cell("id"))
		}
		return visit(mention{line, id, cell("scope"), cell("key")}, bad)
	})
}
