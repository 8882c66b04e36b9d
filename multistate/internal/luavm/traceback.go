package luavm

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// A long traceback shows this many levels from its start and from its end.
const tracebackHead, tracebackTail = 11, 10

// traceback lists the calls in progress, from level first on, in Lua 5.1's words.
func traceback(L *lua.LState, first int) string {
	var head, tail []level
	n, skipped := 0, false
	for l := range levels(L) {
		n++
		switch {
		case n <= first:
		case len(head) < tracebackHead:
			head = append(head, l)
		case len(tail) < tracebackTail:
			tail = append(tail, l)
		default:
			tail, skipped = append(tail[1:], l), true
		}
	}
	lines := []string{"stack traceback:"}
	for i, l := range append(head, tail...) {
		if skipped && i == len(head) {
			lines = append(lines, "...")
		}
		lines = append(lines, l.String())
	}
	return strings.Join(lines, "\n\t")
}

func (l level) String() string {
	if l.fn == nil {
		return "(tail call): ?"
	}
	where := hiddenSource
	if place := l.place(); place.Line > 0 {
		where = place.String()
	}
	switch _, name := l.name(); {
	case name != "":
		return fmt.Sprintf("%s: in function '%s'", where, name)
	case l.isHidden():
		return where + ": ?"
	case l.fn.Proto.LineDefined == 0:
		return where + ": in main chunk"
	}
	return fmt.Sprintf("%s: in function <%s:%d>", where, l.fn.Proto.SourceName, l.fn.Proto.LineDefined)
}
