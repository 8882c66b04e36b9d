package databucket_test

import (
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestComparison(t *testing.T) {
	t.Parallel()
	// want has a digit for each operator that passes, by EQEmu's number.
	for _, c := range []struct{ value, rule, want string }{
		{"5", "5", "0236"}, {"4", "5", "1357"}, {"10", "9", "1247"}, {"05", "5", "1237"}, {"-2", "-1", "1357"},
		{"", "0", "1237"}, {"", "", "0236"}, {"a", "a", "06"}, {"a", "A", "17"}, {"7.10", "7.1", "17"}, {" 5", "5", "17"},
		{"b", "a|b", "16"}, {"b", "a| b", "17"}, {"", "a|", "16"},
		{"1", "1|3", "168"}, {"3", "1|3", "168"}, {"2", "1|3", "178"}, {"4", "1|3", "179"}, {"", "|3", "168"},
		{"x", "1|3", "17"}, {"2", "1|x", "17"}, {"2", "1|3|5", "17"}, {"9223372036854775808", "1", "17"},
	} {
		got := ""
		for op := range databucket.Comparison(11) {
			if op.Match(c.value, c.rule) {
				got += string(rune('0' + op))
			}
		}
		testkit.Equal(t, c.value+" against "+c.rule, got, c.want)
	}
}
