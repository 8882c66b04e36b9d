package luavm

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxCaptures = 32
	// maxChoices bounds the Go stack that one match can take.
	maxChoices = 100_000
	// stepsPerCheck is how much work is done between two looks at the time budget.
	stepsPerCheck = 1 << 12

	noMatch = -1
	// These stand for a capture's end.
	stillOpen, positionOnly = -1, -2
)

// A matcher matches one of Lua's patterns by backtracking. A faulty pattern
// raises an error only if the match gets as far as the fault, as in Lua.
type matcher struct {
	L             *lua.LState
	text, pattern string
	anchored      bool

	start, end int // of the match
	count      int
	captures   [maxCaptures]struct{ start, end int32 }

	steps, depth int
}

func newMatcher(L *lua.LState, text, pattern string) matcher {
	pattern, anchored := strings.CutPrefix(pattern, "^")
	return matcher{L: L, text: text, pattern: pattern, anchored: anchored}
}

// search finds the first match that starts at from or later.
func (m *matcher) search(from int) bool {
	checkSize(m.L, len(m.text))
	for m.start = from; m.start <= len(m.text); m.start++ {
		m.count = 0
		m.end = m.try(m.start, 0)
		if m.end != noMatch || m.anchored {
			return m.end != noMatch
		}
	}
	return false
}

func (m *matcher) spend(steps int) {
	m.steps += steps
	if m.steps > stepsPerCheck {
		m.steps = 0
		obeyBudget(m.L)
	}
}

// try matches the pattern from p against the text from t, and returns where that ends.
func (m *matcher) try(t, p int) int {
	m.depth++
	if m.depth > maxChoices {
		fail(m.L, "pattern too complex")
	}
	end := m.walk(t, p)
	m.depth--
	return end
}

func (m *matcher) walk(t, p int) int {
	for t != noMatch && p < len(m.pattern) {
		m.spend(1)
		switch c, after := m.pattern[p], m.patternAt(p+1); {
		case c == '(' || c == ')':
			return m.bracket(t, p)
		case c == '$' && p+1 == len(m.pattern):
			if t < len(m.text) {
				return noMatch
			}
			return t
		case c == '%' && after == 'b':
			t, p = m.balanced(t, p+2), p+4
		case c == '%' && after == 'f':
			t, p = m.frontier(t, p+2)
		case c == '%' && inClass(after, 'd'):
			t, p = m.repeated(t, int(after)-'1'), p+2
		default:
			end := m.itemEnd(p)
			if q := m.patternAt(end); q == '?' || q == '*' || q == '+' || q == '-' {
				return m.repetition(t, p, end)
			}
			if !m.fits(t, p, end) {
				return noMatch
			}
			t, p = t+1, end
		}
	}
	return t
}

func (m *matcher) patternAt(p int) byte {
	if p < len(m.pattern) {
		return m.pattern[p]
	}
	return 0
}

// repetition matches an item with the quantifier that is at end, and then the rest.
func (m *matcher) repetition(t, p, end int) int {
	least, most := t, len(m.text)
	switch m.pattern[end] {
	case '-':
		for ; ; t++ {
			m.spend(end - p)
			if found := m.try(t, end+1); found != noMatch || !m.fits(t, p, end) {
				return found
			}
		}
	case '?':
		most = t + 1
	case '+':
		least++
	}
	for t < most && m.fits(t, p, end) {
		m.spend(end - p)
		t++
	}
	for ; t >= least; t-- {
		if found := m.try(t, end+1); found != noMatch {
			return found
		}
	}
	return noMatch
}

// bracket opens or closes a capture, and undoes that if the rest does not match.
func (m *matcher) bracket(t, p int) int {
	i, count := m.count, m.count
	if m.pattern[p] == '(' {
		if i == maxCaptures {
			fail(m.L, "too many captures")
		}
		m.count++
		m.captures[i].start, m.captures[i].end = int32(t), stillOpen
		if m.patternAt(p+1) == ')' {
			m.captures[i].end = positionOnly
			p++
		}
	} else {
		for i--; i >= 0 && m.captures[i].end != stillOpen; {
			i--
		}
		if i < 0 {
			fail(m.L, "invalid pattern capture")
		}
		m.captures[i].end = int32(t)
	}
	end := m.try(t, p+1)
	if end == noMatch {
		m.count, m.captures[i].end = count, stillOpen
	}
	return end
}

// balanced is %bxy, with p at x.
func (m *matcher) balanced(t, p int) int {
	if p+1 >= len(m.pattern) {
		fail(m.L, "unbalanced pattern")
	}
	opener, closer := m.pattern[p], m.pattern[p+1]
	if t == len(m.text) || m.text[t] != opener {
		return noMatch
	}
	for open := 1; t+1 < len(m.text); {
		m.spend(1)
		t++
		switch m.text[t] {
		case closer:
			open--
		case opener:
			open++
		}
		if open == 0 {
			return t + 1
		}
	}
	return noMatch
}

// frontier is %f[set], with p at the set. Beyond both ends of the text there is a zero byte.
func (m *matcher) frontier(t, p int) (nextT, nextP int) {
	if m.patternAt(p) != '[' {
		fail(m.L, "missing '[' after '%s' in pattern", "%f")
	}
	end := m.itemEnd(p)
	var before, here byte
	if t > 0 {
		before = m.text[t-1]
	}
	if t < len(m.text) {
		here = m.text[t]
	}
	if set := m.pattern[p+1 : end-1]; inSet(before, set) || !inSet(here, set) {
		return noMatch, end
	}
	return t, end
}

// repeated is %1 to %9.
func (m *matcher) repeated(t, i int) int {
	if i < 0 || i >= m.count || m.captures[i].end == stillOpen {
		fail(m.L, "invalid capture index")
	}
	c := m.captures[i]
	if c.end == positionOnly {
		return noMatch
	}
	m.spend(int(c.end - c.start))
	if !strings.HasPrefix(m.text[t:], m.text[c.start:c.end]) {
		return noMatch
	}
	return t + int(c.end-c.start)
}

// itemEnd returns the end of the item at p that matches one byte.
func (m *matcher) itemEnd(p int) int {
	switch m.pattern[p] {
	case '%':
		if p+1 == len(m.pattern) {
			fail(m.L, "malformed pattern (ends with '%s')", "%")
		}
		return p + 2
	case '[':
		first := p + 1 // where a ] is a member
		if m.patternAt(first) == '^' {
			first++
		}
		for i := first; i < len(m.pattern); i++ {
			if m.pattern[i] == '%' {
				i++
			} else if m.pattern[i] == ']' && i > first {
				m.spend(i - p)
				return i + 1
			}
		}
		fail(m.L, "malformed pattern (missing ']')")
	}
	return p + 1
}

// fits reports whether the text has a byte at t that the item from p to end matches.
func (m *matcher) fits(t, p, end int) bool {
	if t >= len(m.text) {
		return false
	}
	switch c := m.text[t]; m.pattern[p] {
	case '.':
		return true
	case '%':
		return inClass(c, m.pattern[p+1])
	case '[':
		return inSet(c, m.pattern[p+1:end-1])
	default:
		return c == m.pattern[p]
	}
}

// inSet takes what is between a set's brackets.
func inSet(c byte, set string) bool {
	set, negated := strings.CutPrefix(set, "^")
	for i := 0; i < len(set); i++ {
		var member bool
		switch {
		case set[i] == '%' && i+1 == len(set): // a range took the byte before, so this escapes the bracket
			member = c == ']'
		case set[i] == '%':
			i++
			member = inClass(c, set[i])
		case i+2 < len(set) && set[i+1] == '-':
			member = set[i] <= c && c <= set[i+2]
			i += 2
		default:
			member = set[i] == c
		}
		if member {
			return !negated
		}
	}
	return negated
}

// inClass is %a, %d and the others. After any other byte, % only escapes it.
func inClass(c, class byte) bool {
	letter, digit := (c|0x20)-'a' < 26, c-'0' < 10
	var member bool
	switch class | 0x20 {
	case 'a':
		member = letter
	case 'c':
		member = c < ' ' || c == 0x7F
	case 'd':
		member = digit
	case 'l':
		member = c-'a' < 26
	case 'p':
		member = c > ' ' && c < 0x7F && !letter && !digit
	case 's':
		member = c == ' ' || c-'\t' < 5
	case 'u':
		member = c-'A' < 26
	case 'w':
		member = letter || digit
	case 'x':
		member = digit || (c|0x20)-'a' < 6
	case 'z':
		member = c == 0
	default:
		return c == class
	}
	return member == (class >= 'a')
}

// capture returns capture i. With none, the whole match is the first.
func (m *matcher) capture(i int) lua.LValue {
	switch {
	case i == 0 && m.count == 0:
		return str(m.text[m.start:m.end])
	case i >= m.count:
		fail(m.L, "invalid capture index")
	case m.captures[i].end == stillOpen:
		fail(m.L, "unfinished capture")
	case m.captures[i].end == positionOnly:
		return integer(int(m.captures[i].start) + 1)
	}
	return str(m.text[m.captures[i].start:m.captures[i].end])
}

func (m *matcher) pushCaptures() int {
	n := max(1, m.count)
	for i := range n {
		m.L.Push(m.capture(i))
	}
	return n
}
