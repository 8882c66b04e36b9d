package databucket

import (
	"errors"
	"fmt"
	"strings"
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

// A target is a checked key: a row, and perhaps a path within it.
type target struct {
	rowKey
	path string // with its leading dot; empty for the whole row
}

func (t target) nested() bool { return t.path != "" }

// splitKey cuts key before its first dot.
func splitKey(key string, literal bool) (name, path string) {
	if i := strings.IndexByte(key, '.'); i >= 0 && !literal {
		return key[:i], key[i:]
	}
	return key, ""
}

func (s *Store) checkScope(scope Scope) error {
	if s.closed.Load() {
		return errStoreClosed
	}
	return scope.check()
}

func (s *Store) checkKey(scope Scope, key string, literal bool) (target, error) {
	name, path := splitKey(key, literal)
	t := target{rowKey{scope, name}, path}
	if err := s.checkScope(scope); err != nil {
		return t, err
	}
	if name == "" {
		return t, fmt.Errorf("%w: it is empty, or starts with a dot", ErrInvalidKey)
	}
	if err := s.table.checkKeyText(name); err != nil {
		return t, err
	}
	return t, s.table.checkPath(path)
}

// A write is a checked request to store a value.
type write struct {
	target
	value   string
	expires uint32
	keep    bool  // a live row keeps its expiry
	now     int64 // when the request was made
}

func (w write) row() row { return row{w.value, w.expires, present} }

func (s *Store) checkWrite(scope Scope, key, value string, o writeOptions) (write, error) {
	return s.checkWriteAt(s.now(), scope, key, value, o)
}

func (s *Store) checkWriteAt(now int64, scope Scope, key, value string, o writeOptions) (write, error) {
	t, err := s.checkKey(scope, key, o.literal)
	w := write{target: t, value: value, keep: o.keep, now: now}
	if err != nil {
		return w, err
	}
	if t.nested() && !o.expiry.never() {
		return w, fmt.Errorf("%w: a nested key shares the expiry of its row, %s", ErrInvalidExpiry, quote(t.key))
	}
	if w.expires, err = o.expiry.column(w.now); err != nil {
		return w, err
	}
	return w, s.table.checkValue(value)
}

// checkKeyText checks a row's key, or a prefix of one.
func (t *table) checkKeyText(key string) error {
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

func (t *table) checkPath(path string) error {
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

func (t *table) checkValue(value string) error {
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
func (t *table) bytewise() bool { return !strings.HasPrefix(t.connCharset, "utf8") }

func (t *table) checkText(text, charset string) error {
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
			if !holds(set, r) {
				return fmt.Errorf("the %s character set has no %#U", set, r)
			}
		}
	}
	return nil
}

// latin1High is what the servers' latin1 has at 0x80 to 0x9F: Windows-1252,
// with its five gaps left as control characters.
const latin1High = "€\u0081‚ƒ„…†‡ˆ‰Š‹Œ\u008dŽ\u008f\u0090‘’“”•–—˜™š›œ\u009džŸ"

// holds reports whether charset has r, which is not ASCII. For a set that is
// not listed here, strict mode has the last word.
func holds(charset string, r rune) bool {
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
