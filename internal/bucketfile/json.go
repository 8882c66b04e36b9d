package bucketfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/when"
	"github.com/databucket/databucket/internal/words"
)

// jsonFields are those of a line.
var jsonFields = [...]string{"scope", "key", "value", "expires", "name"}

// JSONAdvice describes a good file of JSON lines.
const JSONAdvice = `the format is that of export, one JSON object a line: {"scope":"client:42","key":"k","value":"v","expires":0}`

// WriteJSON writes one line, in ASCII, which neither a terminal nor a shell's code page can spoil.
func WriteJSON[T any](w io.Writer, object T) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(object); err != nil {
		return err
	}
	line := make([]byte, 0, buffer.Len())
	for _, r := range buffer.String() {
		if r < unicode.MaxASCII {
			line = append(line, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err := w.Write(line)
	return err
}

// JSONLines writes buckets for [ReadJSON].
type JSONLines struct{ out *bufio.Writer }

// NewJSONLines buffers what it writes to w.
func NewJSONLines(w io.Writer) JSONLines { return JSONLines{bufio.NewWriterSize(w, 1<<16)} }

// Write adds a line, with the owner's name unless that is empty.
func (j JSONLines) Write(b databucket.Bucket, name string) error {
	if err := checkUTF8(b); err != nil {
		return err
	}
	return WriteJSON(j.out, struct {
		Scope   string `json:"scope"`
		Key     string `json:"key"`
		Value   string `json:"value"`
		Expires int64  `json:"expires"`
		Name    string `json:"name,omitempty"`
	}{b.Scope.String(), b.Key, b.Value, when.Unix(b.Expires), name})
}

// Flush writes what is buffered.
func (j JSONLines) Flush() error { return j.out.Flush() }

// ReadJSON visits the lines of an export.
func ReadJSON(r io.Reader, visit Visitor) error {
	return eachLine(DecodeText(r), func(number int, line []byte) error {
		row, bad := parseJSONLine(line)
		row.Line = number
		return visit(row, bad)
	})
}

func parseJSONLine(line []byte) (row Row, err error) {
	fields, err := splitJSONLine(line)
	if err != nil {
		return row, err
	}
	var expires string
	texts := [len(jsonFields)]*string{&row.Scope, &row.Key, &row.Value, &expires, &row.Name}
	for i, raw := range fields {
		switch name := jsonFields[i]; {
		case !IsMissing(raw):
			if *texts[i], err = TextOf(raw); err != nil {
				return row, fmt.Errorf("%q %w", name, err)
			}
		case name == "expires":
			expires, row.KeepExpiry = "0", true
		case name != "name":
			return row, fmt.Errorf("%q is missing", name)
		}
	}
	if row.Scope, row.Name = words.Tidy(row.Scope), words.Tidy(row.Name); row.Scope == "" {
		return row, errors.New(`"scope" is empty`)
	}
	// A spreadsheet or a script may have made 1.7e9 or 1700000000.0 of it.
	unix, err := strconv.ParseFloat(expires, 64)
	if err != nil || unix != math.Trunc(unix) || unix < 0 || unix > math.MaxUint32 {
		return row, fmt.Errorf(`"expires" must be 0 for never, or a Unix time in whole seconds up to %d, not %.40q`, uint32(math.MaxUint32), expires)
	}
	row.Expires = when.FromUnix(int64(unix))
	return row, nil
}

// splitJSONLine refuses what json.Unmarshal would let pass: a field given twice,
// a misspelt one, and bytes that are not UTF-8.
func splitJSONLine(line []byte) (fields [len(jsonFields)]json.RawMessage, err error) {
	if !utf8.Valid(line) {
		return fields, errNotUTF8
	}
	const want = "want one whole JSON object on each line"
	if !json.Valid(line) {
		return fields, fmt.Errorf("%s: %w", want, json.Unmarshal(line, new(json.RawMessage)))
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return fields, errors.New(want)
	}
	for decoder.More() && err == nil {
		token, _ := decoder.Token() // the line is valid
		name, _ := token.(string)
		switch i := slices.Index(jsonFields[:], strings.ToLower(name)); {
		case i < 0:
			err = fmt.Errorf("unknown field %.40q; want scope, key, value and expires", name)
		case fields[i] != nil:
			err = fmt.Errorf("%q is given twice", name)
		default:
			err = decoder.Decode(&fields[i])
		}
	}
	return fields, err
}

// IsMissing reports a field that is not there, or null.
func IsMissing(raw json.RawMessage) bool { return raw == nil || string(raw) == "null" }

// TextOf returns a string's text, or a number exactly as it was written.
func TextOf(raw json.RawMessage) (text string, err error) {
	if raw[0] == '-' || '0' <= raw[0] && raw[0] <= '9' {
		return string(raw), nil
	}
	if json.Unmarshal(raw, &text) != nil {
		return "", errors.New("must be a string or a number")
	}
	// The decoder turns half a surrogate pair into U+FFFD without a word.
	if n := strings.Count(text, "\ufffd"); n > 0 && n > bytes.Count(raw, []byte("\ufffd"))+bytes.Count(bytes.ToLower(raw), []byte(`\ufffd`)) {
		return "", errors.New("has half a surrogate pair")
	}
	return text, nil
}
