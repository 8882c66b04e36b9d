package databucket

import (
	"strings"

	"github.com/databucket/databucket/internal/asciikey"
)

// A rowKey names one row of the table.
type rowKey struct {
	scope Scope
	key   string
}

// A target is a checked key: a row, and for a nested key a path within it.
type target struct {
	rowKey
	path   string // from the first dot on; empty for a flat key
	unheld bool   // the call neither needs nor checks a hold
}

func (t target) nested() bool { return t.path != "" }

// splitKey cuts key before its first dot.
func splitKey(key string, literal bool) (name, path string) {
	if i := strings.IndexByte(key, '.'); i >= 0 && !literal {
		return key[:i], key[i:]
	}
	return key, ""
}

// A keyMatch says which ASCII keys the table's collation holds equal.
//
// An ASCII key is printable ASCII that does not end in a space, and is within
// MaxKeyLength, which a stored key may not be. Only those are cached: for any other key, only the server knows which keys it equals (é is
// e, ß is s or ss, some control characters are nothing).
type keyMatch uint8

const (
	matchFolded  keyMatch = iota // those that differ only in case
	matchExact                   // none
	matchUnknown                 // we cannot tell, so no key counts as ASCII
)

func matchOf(collation string) keyMatch {
	charset, rules, _ := strings.Cut(collation, "_")
	if strings.HasSuffix(collation, "_bin") {
		return matchExact
	}
	switch rules {
	case "general_ci", "unicode_ci", "unicode_520_ci", "0900_ai_ci", "uca1400_ai_ci":
		if strings.HasPrefix(charset, "utf8") {
			return matchFolded
		}
	case "swedish_ci":
		if charset == "latin1" {
			return matchFolded
		}
	}
	return matchUnknown
}

func (m keyMatch) isASCII(key string) bool {
	_, ascii, _ := asciikey.Hash(key)
	return ascii && len(key) <= MaxKeyLength && m != matchUnknown
}

// canonical returns one spelling for all the ASCII keys equal to k's, and any
// other key as it is.
func (m keyMatch) canonical(k rowKey) rowKey {
	if m == matchFolded && m.isASCII(k.key) {
		k.key = strings.ToLower(k.key)
	}
	return k
}

// An outline is what we can tell of a key that is not ASCII. Whatever the collation
// makes of the rest, an ASCII key can equal it only by having its visible ASCII
// characters in order. So met_José may be met_Jose, and is surely not gold. The
// zero outline fits every key.
type outline struct {
	visible string // in lower case
	head    string // the ASCII that it starts with, in lower case
}

func isUnprintable(r rune) bool { return r < ' ' || r > '~' }

func outlineOf(key string) outline {
	visible := strings.Map(func(r rune) rune {
		if r == ' ' || isUnprintable(r) {
			return -1
		}
		return r
	}, key)
	if end := strings.IndexFunc(key, isUnprintable); end >= 0 {
		key = key[:end]
	}
	return outline{strings.ToLower(visible), strings.ToLower(key)}
}

func (o outline) fits(key string) bool {
	rest := o.visible
	for i := 0; i < len(key) && rest != ""; i++ {
		c := key[i]
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c == rest[0] {
			rest = rest[1:]
		}
	}
	return rest == ""
}

// mayStartWith is for an ASCII prefix, which the table compares character by character.
func (o outline) mayStartWith(prefix string) bool {
	n := min(len(prefix), len(o.head))
	return strings.EqualFold(prefix[:n], o.head[:n])
}

// wholeOwner stands for all of a scope's keys, in a list of keys to read again.
func wholeOwner(scope Scope) rowKey { return rowKey{scope: scope} }

// everyKeyWith stands for all of a scope's keys that have a prefix. It is not
// ASCII, and its outline fits each of them.
func everyKeyWith(scope Scope, prefix string) rowKey { return rowKey{scope, prefix + "…"} }
