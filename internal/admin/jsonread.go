package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/databucket/databucket"
)

// jsonFields are those of a line. The name, which --names adds, is only for people.
var jsonFields = [...]string{"scope", "key", "value", "expires", "name"}

func parseJSONLine(line []byte) (b databucket.Bucket, err error) {
	fields, err := splitJSONLine(line)
	if err != nil {
		return b, err
	}
	var texts [4]string
	for i, raw := range fields[:len(texts)] {
		if name := jsonFields[i]; IsMissing(raw) && name != "expires" {
			return b, fmt.Errorf("%q is missing", name)
		} else if IsMissing(raw) {
			texts[i] = "0"
		} else if texts[i], err = TextOf(raw); err != nil {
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
	b.Expires = expiryTime(int64(expires))
	return b, nil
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
