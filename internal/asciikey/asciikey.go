// Package asciikey hashes and compares short ASCII strings without regard to
// case, eight bytes at a time and with no lower-case copy.
package asciikey

import (
	"math/bits"
	"math/rand/v2"
	"strings"
)

const (
	eachByte = 0x0101010101010101
	golden   = 0x9E3779B97F4A7C15 // 2^64 over the golden ratio
)

// seed keeps those who choose the text from choosing collisions.
var seed = rand.Uint64()

// Hash returns a hash that ignores case, and whether key is an ASCII key: one
// or more bytes from 0x20 to 0x7E, of which the last is not a space. In
// the same pass it finds whether key has a dot, which is sure only if it is false.
func Hash(key string) (hash uint64, ascii, dotted bool) {
	n := len(key)
	if n == 0 || key[n-1] == ' ' {
		return 0, false, true
	}
	hash = seed + uint64(n)
	var last, outside, dots uint64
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
			dots |= dotsIn(w)
			hash = mix(hash ^ (w | 0x20*eachByte))
		}
	}
	return mix(hash ^ (last | 0x20*eachByte)), outside|unprintable(last) == 0, (dots|dotsIn(last))&(0x80*eachByte) != 0
}

// dotsIn sets the top bit of some byte, if a byte of w is a dot or is not ASCII.
func dotsIn(w uint64) uint64 { return (w ^ '.'*eachByte) - eachByte }

// EqualFold is strings.EqualFold for two ASCII keys.
func EqualFold(a, b string) bool {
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
