package databucket

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Limits, checked before any SQL is sent. Nothing is ever truncated.
const (
	// MaxKeyLength is the most characters in a row's key: a key up to its first dot.
	MaxKeyLength = 100
	// MaxValueSize is the most bytes in a value, or in a nested key's whole row.
	MaxValueSize = 65535
	// MaxPathDepth is the most member names after a row's key.
	MaxPathDepth = 32
)

// textRules say which text the table and the connection can hold.
type textRules struct {
	keyCharset, valueCharset, connCharset string
}

// A write is a checked request to store a value.
type write struct {
	target
	value   string
	expires uint32
	keep    bool // a live row keeps its expiry
}

func (w write) row() row { return row{w.value, w.expires, present} }

// checkClaim refuses a write that must keep others out, and would expire at once.
// Every caller would find the bucket absent, and win.
func (w write) checkClaim(now int64) error {
	if !w.row().live(now) {
		return fmt.Errorf("%w: %s has passed, so it would keep nobody out", ErrInvalidExpiry, expiryTime(w.expires).UTC().Format(time.RFC3339))
	}
	return nil
}

func (t *textRules) checkKey(scope Scope, key string, o readOptions) (target, error) {
	name, path := splitKey(key, o.literal)
	checked := target{rowKey: rowKey{scope, name}, path: path, unheld: o.unheld}
	if o.hasNil {
		return checked, errNilOption
	}
	if err := scope.check(); err != nil {
		return checked, err
	}
	if name == "" {
		return checked, fmt.Errorf("%w: it is empty, or starts with a dot", ErrInvalidKey)
	}
	if err := t.checkKeyText(name); err != nil {
		return checked, err
	}
	return checked, t.checkPath(path)
}

func (t *textRules) checkWrite(scope Scope, key, value string, o writeOptions, now int64) (write, error) {
	checked, err := t.checkKey(scope, key, readOptions{literal: o.literal, unheld: o.unheld, hasNil: o.hasNil})
	w := write{target: checked, value: value, keep: o.keep}
	if err != nil {
		return w, err
	}
	if w.nested() && !o.expiry.never() {
		return w, fmt.Errorf("%w: a nested key shares the expiry of its row, %s", ErrInvalidExpiry, quote(w.key))
	}
	if w.expires, err = o.expiry.column(now); err != nil {
		return w, err
	}
	return w, t.checkValue(value)
}

// checkKeyText checks a row's key, or a prefix of one.
func (t *textRules) checkKeyText(key string) error {
	if err := t.checkText(key, t.keyCharset); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	length := len(key)
	if length > MaxKeyLength && !t.bytewise() {
		length = utf8.RuneCountInString(key)
	}
	if length > MaxKeyLength {
		return fmt.Errorf("%w: %d characters, and the limit is %d", ErrInvalidKey, length, MaxKeyLength)
	}
	return nil
}

func (t *textRules) checkPath(path string) error {
	if path == "" {
		return nil
	}
	if depth := strings.Count(path, "."); depth > MaxPathDepth {
		return fmt.Errorf("%w: the path is %d deep, and the limit is %d", ErrInvalidKey, depth, MaxPathDepth)
	}
	if err := t.checkText(path, t.valueCharset); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	return nil
}

func (t *textRules) checkValue(value string) error {
	size := len(value)
	if t.bytewise() && t.valueCharset != t.connCharset {
		// The server takes each byte for a character, and stores that as UTF-8.
		for i := range len(value) {
			if b := value[i]; b >= 0xA0 {
				size++
			} else if b >= 0x80 {
				size += 2
			}
		}
	}
	if size > MaxValueSize {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrInvalidValue, size, MaxValueSize)
	}
	if err := t.checkText(value, t.valueCharset); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidValue, err)
	}
	return nil
}

// bytewise reports a connection, such as latin1, that passes UTF-8 through as
// one character for each byte.
func (t *textRules) bytewise() bool { return !strings.HasPrefix(t.connCharset, "utf8") }

func (t *textRules) checkText(text, charset string) error {
	if !utf8.ValidString(text) {
		return errors.New("it is not valid UTF-8")
	}
	if charset == "utf8mb4" && t.connCharset == "utf8mb4" || t.bytewise() {
		return nil
	}
	for _, r := range text {
		if r < utf8.RuneSelf {
			continue
		}
		for _, set := range [...]string{charset, t.connCharset} {
			if !charsetHas(set, r) {
				return fmt.Errorf("the %s character set has no %#U", set, r)
			}
		}
	}
	return nil
}

// latin1High is what the servers' latin1 has at 0x80 to 0x9F: Windows-1252,
// with its five gaps left as control characters.
const latin1High = "€\u0081‚ƒ„…†‡ˆ‰Š‹Œ\u008dŽ\u008f\u0090‘’“”•–—˜™š›œ\u009džŸ"

// charsetHas reports whether charset has r, which is not ASCII. For a set that is
// not listed here, strict mode has the last word.
func charsetHas(charset string, r rune) bool {
	switch charset {
	case "utf8mb3", "utf8":
		return r <= 0xFFFF
	case "latin1":
		return r >= 0xA0 && r <= 0xFF || strings.ContainsRune(latin1High, r)
	case "ascii":
		return false
	}
	return true
}
