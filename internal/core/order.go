package core

import (
	"cmp"
	"strings"
)

// An Order sorts ASCII keys as the table's collation does. It gives each
// character its rank.
type Order [128]uint8

const digitsAndLetters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"

// The printable characters in the order of each family of collations. A letter
// that is left out has the rank of its capital.
var (
	byByte      = newOrder(" !\"#$%&'()*+,-./0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`abcdefghijklmnopqrstuvwxyz{|}~")
	byUpperCase = newOrder(" !\"#$%&'()*+,-./0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`{|}~")
	byUnicode5  = newOrder(" `^_-,;:!?.'\"()[]{}@*/\\&#%+<=>|~$" + digitsAndLetters)
	byUnicode9  = newOrder(" _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$" + digitsAndLetters)
)

func newOrder(characters string) *Order {
	var ranks Order
	for i := range len(characters) {
		ranks[characters[i]] = uint8(i)
	}
	for c := byte('a'); c <= 'z'; c++ {
		ranks[c] = cmp.Or(ranks[c], ranks[c-'a'+'A'])
	}
	return &ranks
}

// OrderOf is for the collations that MatchOf knows. With any other, no key is cached.
func OrderOf(collation string) *Order {
	switch _, rules, _ := strings.Cut(collation, "_"); {
	case strings.HasSuffix(collation, "_bin"):
		return byByte
	case rules == "unicode_ci", rules == "unicode_520_ci":
		return byUnicode5
	case rules == "0900_ai_ci", rules == "uca1400_ai_ci":
		return byUnicode9
	}
	return byUpperCase
}

// Compare takes two ASCII keys.
func (order *Order) Compare(a, b string) int {
	for i := range min(len(a), len(b)) {
		if c := cmp.Compare(order[a[i]], order[b[i]]); c != 0 {
			return c
		}
	}
	return cmp.Compare(len(a), len(b))
}
