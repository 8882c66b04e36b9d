package core

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// The root package exports these limits.
const (
	MaxKeyLength = 100
	MaxValueSize = 65535
	MaxPathDepth = 32
)

// Charsets say which text the table and the connection can store.
type Charsets struct {
	Key, Value, Conn string
}

// CheckKey checks a row's key, or a prefix of one.
func (t *Charsets) CheckKey(key string) error {
	if err := t.checkText(key, t.Key); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	length := len(key)
	if length > MaxKeyLength && !t.Bytewise() {
		length = utf8.RuneCountInString(key)
	}
	if length > MaxKeyLength {
		return fmt.Errorf("%w: %d characters, and the limit is %d", ErrInvalidKey, length, MaxKeyLength)
	}
	return nil
}

// CheckPath checks a key from its first dot on.
func (t *Charsets) CheckPath(path string) error {
	if path == "" {
		return nil
	}
	if depth := strings.Count(path, "."); depth > MaxPathDepth {
		return fmt.Errorf("%w: the path is %d deep, and the limit is %d", ErrInvalidKey, depth, MaxPathDepth)
	}
	if err := t.checkText(path, t.Value); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	return nil
}

// CheckValue checks a value, or a whole row of JSON.
func (t *Charsets) CheckValue(value string) error {
	size := len(value)
	if t.Bytewise() && t.Value != t.Conn {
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
	if err := t.checkText(value, t.Value); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidValue, err)
	}
	return nil
}

// Bytewise reports a connection, such as latin1, that passes UTF-8 through as
// one character for each byte.
func (t *Charsets) Bytewise() bool { return !strings.HasPrefix(t.Conn, "utf8") }

func (t *Charsets) checkText(text, charset string) error {
	if !utf8.ValidString(text) {
		return errors.New("it is not valid UTF-8")
	}
	if charset == "utf8mb4" && t.Conn == "utf8mb4" || t.Bytewise() {
		return nil
	}
	for _, r := range text {
		if r < utf8.RuneSelf {
			continue
		}
		for _, set := range [...]string{charset, t.Conn} {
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
