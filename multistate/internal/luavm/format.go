package luavm

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// A directive is one conversion of C's printf. Go's fmt counts characters where
// that counts bytes, and has other ideas about %g, %x and wrong arguments.
type directive struct {
	flags     string
	width     int
	precision int // -1 if there is none
	verb      byte
}

func (d directive) has(flag byte) bool { return d.flags != "" && strings.IndexByte(d.flags, flag) >= 0 }

// format is string.format.
func format(L *lua.LState) int {
	var room [128]byte
	text, n := room[:0], 1
	for rest := CheckText(L, 1); rest != ""; {
		plain, after, found := strings.Cut(rest, "%")
		text, rest = append(text, plain...), after
		if !found {
			break
		}
		if strings.HasPrefix(rest, "%") {
			text, rest = append(text, '%'), rest[1:]
			continue
		}
		n++
		if n > L.GetTop() {
			argumentError(L, n, "no value")
		}
		var d directive
		d, rest = parseDirective(L, rest)
		text = d.appendArgument(L, text, n)
		checkSize(L, len(text))
	}
	return Return(L, lua.LString(text))
}

func parseDirective(L *lua.LState, text string) (d directive, rest string) {
	flags := 0
	for flags < len(text) && strings.IndexByte("-+ #0", text[flags]) >= 0 {
		flags++
	}
	if flags > 5 {
		fail(L, "invalid format (repeated flags)")
	}
	d.flags, rest, d.precision = text[:flags], text[flags:], -1
	digits := func() (n int) {
		for count := 0; rest != "" && inClass(rest[0], 'd'); count++ {
			if count == 2 {
				fail(L, "invalid format (width or precision too long)")
			}
			n, rest = 10*n+int(rest[0]-'0'), rest[1:]
		}
		return n
	}
	d.width = digits()
	if strings.HasPrefix(rest, ".") {
		rest = rest[1:]
		d.precision = digits()
	}
	if rest == "" {
		fail(L, "invalid option '%s' to 'format'", "%")
	}
	d.verb = rest[0]
	return d, rest[1:]
}

func (d directive) appendArgument(L *lua.LState, text []byte, n int) []byte {
	switch d.verb {
	case 'd', 'i', 'u', 'o', 'x', 'X':
		return d.appendInteger(text, CheckNumber(L, n))
	case 'e', 'E', 'f', 'g', 'G':
		return d.appendFloat(text, CheckNumber(L, n))
	case 'c':
		return d.pad(append(text, byte(checkInt(L, n))), len(text), -1)
	case 'q':
		return appendQuoted(text, CheckText(L, n))
	case 's':
		part := Text(ToString(L, L.Get(n))) // as LuaJIT does
		if d.precision >= 0 {
			part = part[:min(len(part), d.precision)]
		}
		return d.pad(append(text, part...), len(text), -1)
	}
	fail(L, "invalid option '%%%c' to 'format'", d.verb)
	return nil
}

// pad widens what follows start. Zeros may go at digits, unless that is -1.
func (d directive) pad(text []byte, start, digits int) []byte {
	missing := d.width - (len(text) - start)
	switch {
	case missing <= 0:
		return text
	case d.has('-'):
		return insertBytes(text, len(text), ' ', missing)
	case d.has('0') && digits >= 0:
		return insertBytes(text, digits, '0', missing)
	}
	return insertBytes(text, start, ' ', missing)
}

func insertBytes(text []byte, at int, c byte, n int) []byte {
	text = append(text, make([]byte, n)...)
	copy(text[at+n:], text[at:])
	for i := range n {
		text[at+i] = c
	}
	return text
}

func (d directive) appendSign(text []byte, negative bool) []byte {
	switch {
	case negative:
		return append(text, '-')
	case d.has('+'):
		return append(text, '+')
	case d.has(' '):
		return append(text, ' ')
	}
	return text
}

// upper puts what follows start in the verb's case.
func (d directive) upper(text []byte, start int) []byte {
	if d.verb < 'a' {
		copy(text[start:], bytes.ToUpper(text[start:]))
	}
	return text
}

func (d directive) appendInteger(text []byte, x float64) []byte {
	start, signed, base := len(text), d.verb == 'd' || d.verb == 'i', 10
	n := uint64(1 << 63) // what does not fit, as on x86
	if math.Abs(x) < 1<<63 {
		n = uint64(int64(x))
	} else if !signed && x > 0 && x < 1<<64 {
		n = uint64(x)
	}
	switch {
	case signed:
		text = d.appendSign(text, int64(n) < 0)
		if int64(n) < 0 {
			n = -n
		}
	case d.verb == 'o':
		base = 8
	case d.verb != 'u':
		base = 16
		if d.has('#') && n != 0 {
			text = append(text, "0x"...)
		}
	}
	digits := len(text)
	if n != 0 || d.precision != 0 {
		text = strconv.AppendUint(text, n, base)
	}
	text = insertBytes(text, digits, '0', max(0, d.precision-(len(text)-digits)))
	if base == 8 && d.has('#') && (len(text) == digits || text[digits] != '0') {
		text = insertBytes(text, digits, '0', 1)
	}
	if d.precision >= 0 {
		digits = -1
	}
	return d.pad(d.upper(text, start), start, digits)
}

func (d directive) appendFloat(text []byte, x float64) []byte {
	start := len(text)
	text, x = d.appendSign(text, math.Signbit(x)), math.Abs(x)
	digits := len(text)
	switch {
	case math.IsNaN(x):
		text, digits = append(text, "nan"...), -1
	case math.IsInf(x, 0):
		text, digits = append(text, "inf"...), -1
	default:
		text = d.appendFinite(text, x)
	}
	return d.pad(d.upper(text, start), start, digits)
}

func (d directive) appendFinite(text []byte, x float64) []byte {
	start, style, precision := len(text), d.verb|0x20, d.precision
	if precision < 0 {
		precision = 6
	}
	general := style == 'g'
	if general { // which counts significant digits, and chooses a style by the exponent
		style, precision = 'e', max(1, precision)-1
		scientific := strconv.AppendFloat(text, x, 'e', precision, 64)
		exponent, _ := strconv.Atoi(string(scientific[bytes.LastIndexByte(scientific, 'e')+1:])) // it is digits
		if exponent >= -4 && exponent <= precision {
			style, precision = 'f', precision-exponent
		}
	}
	text = strconv.AppendFloat(text, x, style, precision, 64)
	end := len(text) // of the fraction
	if style == 'e' {
		end = start + bytes.IndexByte(text[start:], 'e')
	}
	switch {
	case d.has('#') && precision == 0:
		return insertBytes(text, end, '.', 1)
	case general && !d.has('#') && precision > 0:
		return append(bytes.TrimSuffix(bytes.TrimRight(text[:end], "0"), []byte(".")), text[end:]...)
	}
	return text
}

// appendQuoted is %q, which Lua reads back byte for byte.
func appendQuoted(text []byte, value string) []byte {
	text = append(text, '"')
	for i := range len(value) {
		switch c := value[i]; c {
		case '"', '\\', '\n':
			text = append(text, '\\', c)
		case '\r':
			text = append(text, `\r`...)
		case 0:
			text = append(text, `\000`...)
		default:
			text = append(text, c)
		}
	}
	return append(text, '"')
}
