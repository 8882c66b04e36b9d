package databucket

import (
	"cmp"
	"strings"
)

// A keyOrder sorts ASCII keys as the table's collation does. It gives each
// character its rank.
type keyOrder [128]uint8

const digitsAndLetters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"

// The printable characters in the order of each family of collations. A letter
// that is left out has the rank of its capital.
var (
	byByte      = newKeyOrder(" !\"#$%&'()*+,-./0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`abcdefghijklmnopqrstuvwxyz{|}~")
	byUpperCase = newKeyOrder(" !\"#$%&'()*+,-./0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`{|}~")
	byUnicode5  = newKeyOrder(" `^_-,;:!?.'\"()[]{}@*/\\&#%+<=>|~$" + digitsAndLetters)
	byUnicode9  = newKeyOrder(" _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$" + digitsAndLetters)
)

func newKeyOrder(characters string) *keyOrder {
	var ranks keyOrder
	for i := range len(characters) {
		ranks[characters[i]] = uint8(i)
	}
	for c := byte('a'); c <= 'z'; c++ {
		ranks[c] = cmp.Or(ranks[c], ranks[c-'a'+'A'])
	}
	return &ranks
}

// orderOf is for the collations that matchOf knows. With any other, no key is cached.
func orderOf(collation string) *keyOrder {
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

func (order *keyOrder) compare(a, b string) int {
	for i := range min(len(a), len(b)) {
		if c := cmp.Compare(order[a[i]], order[b[i]]); c != 0 {
			return c
		}
	}
	return cmp.Compare(len(a), len(b))
}
