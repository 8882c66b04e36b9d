package databucket

import (
	"slices"
	"strconv"
	"strings"
)

// A Comparison is an operator that gates a merchant's item or a spell on a
// bucket. Its numbers are those in EQEmu's tables.
type Comparison uint8

// The first two and the lists compare exact text. The rest compare 64-bit
// integers, count "" as 0, and are false for anything else.
const (
	Equal          Comparison = iota // value is rule
	NotEqual                         // value is not rule
	GreaterOrEqual                   // value >= rule
	LessOrEqual                      // value <= rule
	Greater                          // value > rule
	Less                             // value < rule, where EQEmu's code has <=
	AnyOf                            // value is one of rule's "a|b|c"
	NoneOf                           // value is none of rule's "a|b|c"
	Between                          // value is within rule's "low|high", inclusive
	NotBetween                       // value is outside rule's "low|high"
)

// Match reports whether a bucket's value passes the gate. An unknown operator
// passes nothing.
func (c Comparison) Match(value, rule string) bool {
	switch c {
	case Equal, NotEqual:
		return (value == rule) == (c == Equal)
	case AnyOf, NoneOf:
		return slices.Contains(strings.Split(rule, "|"), value) == (c == AnyOf)
	}
	n, ok := gateNumber(value)
	if c == Between || c == NotBetween {
		from, to, pair := strings.Cut(rule, "|")
		low, lowOK := gateNumber(from)
		high, highOK := gateNumber(to)
		return ok && pair && lowOK && highOK && (low <= n && n <= high) == (c == Between)
	}
	limit, limitOK := gateNumber(rule)
	return ok && limitOK && (c == GreaterOrEqual && n >= limit || c == LessOrEqual && n <= limit ||
		c == Greater && n > limit || c == Less && n < limit)
}

func gateNumber(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil || text == ""
}
