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
	var shown []level
	for l, times := range levels(L) {
		skipped := min(times, max(0, first))
		first -= skipped
		for range min(times-skipped, tracebackHead+tracebackTail+1) { // any more would be cut
			shown = append(shown, l)
		}
	}
	lines := []string{"stack traceback:"}
	for i, l := range shown {
		switch {
		case i < tracebackHead || i >= len(shown)-tracebackTail:
			lines = append(lines, l.String())
		case i == tracebackHead:
			lines = append(lines, "...")
		}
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
