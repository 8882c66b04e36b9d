package luavm

import (
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// A local is a variable in scope, and leads to those declared before it.
type local struct {
	name     string
	outer    *local
	function int // how deep its function is nested
	read     bool
	unused   bool // it was reserved for a rewrite that was not needed
}

// temporaryPrefix starts the names of our own locals, which no script can spell.
const temporaryPrefix = "(temporary "

func isTemporary(name string) bool { return strings.HasPrefix(name, temporaryPrefix) }

func (r *rewriter) declare(names ...string) {
	for _, name := range names {
		r.scope = &local{name: name, outer: r.scope, function: r.depth}
	}
}

// find returns nil for a global.
func (r *rewriter) find(name string) *local {
	l := r.scope
	for l != nil && l.name != name {
		l = l.outer
	}
	return l
}

// inRegister is true of a local of the function that is being rewritten. Lua reads
// such an operand only when its operation runs, and so after a call further right.
func (r *rewriter) inRegister(expr ast.Expr) bool {
	variable, ok := expr.(*ast.IdentExpr)
	if !ok {
		return false
	}
	l := r.find(variable.Value)
	return l != nil && l.function == r.depth
}

// name describes an operand as Lua's errors do, or returns "".
func (r *rewriter) name(expr ast.Expr) string {
	switch e := expr.(type) {
	case *ast.IdentExpr:
		switch {
		case r.inRegister(e):
			return "local '" + e.Value + "'"
		case r.find(e.Value) != nil:
			return "upvalue '" + e.Value + "'"
		}
		return "global '" + e.Value + "'"
	case *ast.AttrGetExpr:
		if key, ok := e.Key.(*ast.StringExpr); ok {
			return "field '" + key.Value + "'"
		}
		return "field '?'"
	}
	return ""
}

// describeLocals lists a function's locals, each with the first and last site in its
// scope. gopher-lua's own list gives the end of a scope to the wrong variable.
func (r *rewriter) describeLocals(lines []int) (list []*lua.DbgLocalInfo) {
	known := map[*local]*lua.DbgLocalInfo{}
	for pc, line := range lines[:len(lines)-1] { // the last return has a line of the compiler's making
		s, first := r.site(line), len(list)
		for l := s.scope; l != nil && l.function == s.function; l = l.outer {
			if l.unused {
				continue
			}
			info := known[l]
			if info == nil {
				info = &lua.DbgLocalInfo{Name: l.name, StartPc: pc - 1}
				known[l], list = info, append(list, info)
			}
			info.EndPc = pc + 1
		}
		slices.Reverse(list[first:])
	}
	return list
}
