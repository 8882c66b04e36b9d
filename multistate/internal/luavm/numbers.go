package luavm

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// MaxExact is the largest whole number up to which Lua has them all.
const MaxExact = 1 << 53

// AsNumber converts as Lua does. gopher-lua reads strings by Go's rules, under
// which a bucket that holds "0715" is 461.
func AsNumber(value lua.LValue) (lua.LNumber, bool) {
	switch v := value.(type) {
	case lua.LNumber:
		return v, true
	case lua.LString:
		x, ok := parseNumber(string(v))
		return lua.LNumber(x), ok
	}
	return 0, false
}

func trimSpace(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r < 0x80 && inClass(byte(r), 's') })
}

func parseNumber(text string) (float64, bool) {
	text = trimSpace(text)
	hexadecimal, exponent := false, false
	for i := range len(text) {
		switch text[i] | 0x20 {
		case 'n', '_' | 0x20: // Go also reads inf, nan and 1_000
			return 0, false
		case 'x':
			hexadecimal = true
		case 'p':
			exponent = true
		}
	}
	if hexadecimal && !exponent {
		text += "p0"
	}
	x, err := strconv.ParseFloat(text, 64)
	return x, err == nil || errors.Is(err, strconv.ErrRange) // too large is infinite, as in C
}

// appendNumber is C's %.14g, except that whole numbers keep all their digits,
// so that an id makes the same key as it always has.
func appendNumber(text []byte, x float64) []byte {
	if n := int64(x); float64(n) == x && math.Abs(x) <= MaxExact && (n != 0 || !math.Signbit(x)) {
		return strconv.AppendInt(text, n, 10)
	}
	return directive{verb: 'g', precision: 14}.appendFloat(text, x)
}

func asText(value lua.LValue) (string, bool) {
	switch v := value.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		var room [32]byte
		return string(appendNumber(room[:0], float64(v))), true
	}
	return "", false
}

// appendText appends a string or a number, and reports whether value was one.
func appendText(text []byte, value lua.LValue) ([]byte, bool) {
	switch v := value.(type) {
	case lua.LString:
		return append(text, v...), true
	case lua.LNumber:
		return appendNumber(text, float64(v)), true
	}
	return text, false
}

// Text spells a value as tostring does, but looks at no metatable.
func Text(value lua.LValue) string {
	if text, ok := asText(value); ok {
		return text
	}
	return value.String()
}

// Making an LValue of a string or a number allocates, so the commonest are made once.
var (
	smallIntegers [1024]lua.LValue
	singleBytes   [256]lua.LValue
)

func init() {
	for i := range smallIntegers {
		smallIntegers[i] = lua.LNumber(i)
	}
	for i := range singleBytes {
		singleBytes[i] = lua.LString([]byte{byte(i)})
	}
}

func integer(n int) lua.LValue {
	if n >= 0 && n < len(smallIntegers) {
		return smallIntegers[n]
	}
	return lua.LNumber(n)
}

func number(x float64) lua.LValue {
	if n := int(x); x > 0 && float64(n) == x {
		return integer(n)
	}
	return lua.LNumber(x)
}

func str(text string) lua.LValue {
	if len(text) == 1 {
		return singleBytes[text[0]]
	}
	return lua.LString(text)
}
