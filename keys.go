package databucket

import (
	"math/bits"
	"math/rand/v2"
	"strings"
)

// A keyMatch says which plain keys the table's collation holds equal.
//
// A plain key is 1 to 100 bytes of printable ASCII that do not end in a space.
// Only plain keys are cached: for any other, only the server knows which keys
// it equals (é is e, ß is s or ss, some control characters are nothing).
type keyMatch uint8

const (
	matchFolded  keyMatch = iota // those that differ only in case
	matchExact                   // none
	matchUnknown                 // cannot tell, so no key counts as plain
)

func matchOf(collation string) keyMatch {
	switch collation {
	case "utf8mb4_general_ci", "utf8mb3_general_ci", "utf8_general_ci",
		"utf8mb4_unicode_ci", "utf8mb3_unicode_ci", "utf8_unicode_ci",
		"utf8mb4_unicode_520_ci", "utf8mb4_0900_ai_ci", "utf8mb4_uca1400_ai_ci",
		"latin1_swedish_ci":
		return matchFolded
	}
	if strings.HasSuffix(collation, "_bin") {
		return matchExact
	}
	return matchUnknown
}

func (m keyMatch) plain(key string) bool {
	_, plain := hashKey(key)
	return plain && m != matchUnknown
}

// canonical returns one spelling for all the plain keys equal to key.
func (m keyMatch) canonical(key string) string {
	if m == matchFolded {
		return strings.ToLower(key)
	}
	return key
}

const (
	eachByte = 0x0101010101010101
	golden   = 0x9E3779B97F4A7C15 // 2^64 over the golden ratio
)

// equalFold is strings.EqualFold for two plain keys, eight bytes at a time.
func equalFold(a, b string) bool {
	n := len(a)
	if n != len(b) || n < 8 {
		return strings.EqualFold(a, b)
	}
	differ := lower(word(a[n-8:])) ^ lower(word(b[n-8:]))
	for i := 0; i < n-8; i += 8 {
		differ |= lower(word(a[i:])) ^ lower(word(b[i:]))
	}
	return differ == 0
}

// lower puts eight ASCII bytes in lower case.
func lower(w uint64) uint64 {
	upper := (w + (0x80-'A')*eachByte) &^ (w + (0x7F-'Z')*eachByte) & (0x80 * eachByte)
	return w | upper>>2
}

// hashSeed keeps players who choose key text from choosing collisions.
var hashSeed = rand.Uint64()

// hashKey returns a hash that ignores case, and whether key is plain. It does
// both in one pass, eight bytes at a time, and needs no lower-case copy.
func hashKey(key string) (hash uint64, plain bool) {
	n := len(key)
	if n == 0 || n > MaxKeyLength || key[n-1] == ' ' {
		return 0, false
	}
	hash = hashSeed + uint64(n)
	var last, outside uint64
	if n < 8 {
		last = 'a' * eachByte
		for i := range n {
			last = last<<8 | uint64(key[i])
		}
	} else {
		last = word(key[n-8:])
		for ; len(key) > 8; key = key[8:] {
			w := word(key)
			outside |= unprintable(w)
			hash = mix(hash ^ (w | 0x20*eachByte))
		}
	}
	return mix(hash ^ (last | 0x20*eachByte)), outside|unprintable(last) == 0
}

// unprintable is not 0 if a byte of w is below 0x20 or above 0x7E.
func unprintable(w uint64) uint64 {
	return (w | (w - 0x20*eachByte) | (w + eachByte)) & (0x80 * eachByte)
}

// word compiles to one load.
func word(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

func mix(x uint64) uint64 {
	hi, lo := bits.Mul64(x, golden)
	return hi ^ lo
}
