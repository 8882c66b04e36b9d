package core

import (
	"strings"

	"github.com/databucket/databucket/internal/asciikey"
)

// A RowKey names one row of the table.
type RowKey struct {
	Scope ScopeID
	Key   string
}

// A Target is a checked key: a row, and for a nested key a path within it.
type Target struct {
	RowKey
	Path   string // from the first dot on; empty for a flat key
	Unheld bool   // the call neither needs nor checks a hold
}

// Nested reports whether the key has a path.
func (t Target) Nested() bool { return t.Path != "" }

// SplitKey cuts key before its first dot.
func SplitKey(key string, literal bool) (name, path string) {
	if i := strings.IndexByte(key, '.'); i >= 0 && !literal {
		return key[:i], key[i:]
	}
	return key, ""
}

// A Match says which ASCII keys the table's collation holds equal.
//
// An ASCII key is printable ASCII that does not end in a space, and is within
// MaxKeyLength, which a stored key may not be. Only those are cached. For any other
// key, only the server knows which keys it equals (é is e,
// ß is s or ss, some control characters are nothing).
type Match uint8

// The ways to match.
const (
	Folded      Match = iota // those that differ only in case
	FoldedBytes              // the same, over a connection that takes each byte for a character
	Exact                    // none
	Unsure                   // we cannot tell, so no key counts as ASCII
)

// MatchOf goes by the name of the key column's collation, and the connection's character set.
func MatchOf(collation, connection string) Match {
	folded := Folded
	if !strings.HasPrefix(connection, "utf8") {
		folded = FoldedBytes
	}
	charset, rules, _ := strings.Cut(collation, "_")
	if strings.HasSuffix(collation, "_bin") {
		return Exact
	}
	switch rules {
	case "general_ci", "unicode_ci", "unicode_520_ci", "0900_ai_ci", "uca1400_ai_ci":
		if strings.HasPrefix(charset, "utf8") {
			return folded
		}
	case "swedish_ci":
		if charset == "latin1" {
			return folded
		}
	}
	return Unsure
}

// Folds reports whether case does not matter.
func (m Match) Folds() bool { return m == Folded || m == FoldedBytes }

// IsASCII reports whether we can tell which keys equal this one.
func (m Match) IsASCII(key string) bool {
	_, ascii, _ := asciikey.Hash(key)
	return ascii && len(key) <= MaxKeyLength && m != Unsure
}

// Canonical returns one spelling for all the ASCII keys equal to k's, and any
// other key as it is.
func (m Match) Canonical(k RowKey) RowKey {
	if m.Folds() && m.IsASCII(k.Key) {
		k.Key = strings.ToLower(k.Key)
	}
	return k
}

// WholeOwner stands for all of a scope's keys, in a list of keys to read again.
func WholeOwner(scope ScopeID) RowKey { return RowKey{Scope: scope} }

// EveryKeyWith stands for all of a scope's keys that have a prefix. It is not
// ASCII, and its outline fits each of them.
func EveryKeyWith(scope ScopeID, prefix string) RowKey { return RowKey{scope, prefix + "…"} }

// HasPrefix is for an ASCII key, and a prefix of printable ASCII.
func (m Match) HasPrefix(key, prefix string) bool {
	return len(key) >= len(prefix) && (key[:len(prefix)] == prefix || m.Folds() && strings.EqualFold(key[:len(prefix)], prefix))
}
