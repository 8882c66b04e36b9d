package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/databucket/databucket"
)

// maxLine is well over the longest record: a full value with every byte escaped.
const maxLine = 1 << 20

// A record is one line of an export.
type record struct {
	Scope   string `json:"scope"`
	Key     string `json:"key"`
	Value   string `json:"value"`
	Expires int64  `json:"expires"`
	Name    string `json:"name,omitempty"` // only in a list, with --names
}

func writeRecord(w io.Writer, b databucket.Bucket, name string) error {
	if !utf8.ValidString(b.Key) || !utf8.ValidString(b.Value) {
		return fmt.Errorf("%s %q is not UTF-8 over this connection, so JSON cannot hold it; leave charset out of the DSN", b.Scope, b.Key)
	}
	return writeJSON(w, record{Scope: b.Scope.String(), Key: b.Key, Value: b.Value, Expires: unixExpiry(b.Expires), Name: name})
}

// unixExpiry spells an expiry as the table does, with 0 for never.
func unixExpiry(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}

var recordFields = []string{"scope", "key", "value", "expires"}

func parseRecord(line []byte) (b databucket.Bucket, err error) {
	fields, err := splitRecord(line)
	if err != nil {
		return b, err
	}
	var texts [4]string
	for i, raw := range fields {
		if name := recordFields[i]; isMissing(raw) && name != "expires" {
			return b, fmt.Errorf("%q is missing", name)
		} else if isMissing(raw) {
			texts[i] = "0"
		} else if texts[i], err = textOf(raw); err != nil {
			return b, fmt.Errorf("%q %w", name, err)
		}
	}
	b.Key, b.Value = texts[1], texts[2]
	if b.Scope, err = databucket.ParseScope(tidyScope(texts[0])); err != nil {
		return b, err
	}
	// A spreadsheet or a script may have made 1.7e9 or 1700000000.0 of it.
	expires, err := strconv.ParseFloat(texts[3], 64)
	if err != nil || expires != math.Trunc(expires) || expires < 0 || expires > math.MaxUint32 {
		return b, fmt.Errorf(`"expires" must be 0 for never, or a Unix time in whole seconds up to %d, not %.40q`, uint32(math.MaxUint32), texts[3])
	}
	if expires != 0 {
		b.Expires = time.Unix(int64(expires), 0)
	}
	return b, nil
}

// splitRecord refuses what json.Unmarshal would let pass: a field given twice,
// a misspelt one, and bytes that are not UTF-8.
func splitRecord(line []byte) (fields [4]json.RawMessage, err error) {
	if !utf8.Valid(line) {
		return fields, errors.New("it is not UTF-8; save the file as UTF-8")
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
		switch i := slices.Index(recordFields, strings.ToLower(name)); {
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

func isMissing(raw json.RawMessage) bool { return raw == nil || string(raw) == "null" }

// textOf returns a string's text, or a number exactly as it was written.
func textOf(raw json.RawMessage) (text string, err error) {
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
