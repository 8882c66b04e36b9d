package multistate

import (
	"fmt"
	"maps"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

const (
	maxTreeDepth  = 64
	maxTreeValues = 100_000 // a table that is reached twice counts twice
)

// A tree is a copy of a Lua value that belongs to no state. The zero tree is nil.
type tree struct {
	leaf    lua.LValue // a boolean, number or string, which never changes
	members map[lua.LValue]tree
}

func (t tree) isNil() bool { return t.leaf == nil && t.members == nil }

func (t tree) clone() tree {
	t.members = maps.Clone(t.members)
	for key, member := range t.members {
		t.members[key] = member.clone()
	}
	return t
}

func isLeaf(value lua.LValue) bool {
	kind := value.Type()
	return kind == lua.LTBool || kind == lua.LTNumber || kind == lua.LTString
}

func checkKey(L *lua.LState, n int, key lua.LValue) {
	if x, ok := key.(lua.LNumber); !isLeaf(key) || ok && math.IsNaN(float64(x)) {
		L.ArgError(n, "a key must be a string, a number or a boolean, not "+luavm.Text(key))
	}
}

// checkTree copies argument n, or raises an error.
func checkTree(L *lua.LState, n int) tree {
	if value := L.Get(n); isLeaf(value) {
		return tree{leaf: value}
	} else if value == lua.LNil {
		return tree{}
	}
	var values int
	var copyOf func(value lua.LValue, path []*lua.LTable) tree
	copyOf = func(value lua.LValue, path []*lua.LTable) tree {
		table, isTable := value.(*lua.LTable)
		values++
		switch {
		case values > maxTreeValues || len(path) > maxTreeDepth:
			L.ArgError(n, fmt.Sprintf("the table has over %d values or %d levels", maxTreeValues, maxTreeDepth))
		case isLeaf(value):
			return tree{leaf: value}
		case !isTable:
			L.ArgError(n, "a "+value.Type().String()+" cannot leave its state")
		case slices.Contains(path, table):
			L.ArgError(n, "the table has a cycle")
		}
		t := tree{members: map[lua.LValue]tree{}}
		path = append(path, table)
		table.ForEach(func(key, member lua.LValue) {
			checkKey(L, n, key)
			t.members[key] = copyOf(member, path)
		})
		return t
	}
	return copyOf(L.Get(n), nil)
}

func (t tree) toLua(L *lua.LState) lua.LValue {
	if t.isNil() {
		return lua.LNil
	} else if t.leaf != nil {
		return t.leaf
	}
	items := 0
	for !t.members[lua.LNumber(items+1)].isNil() {
		items++
	}
	table := L.CreateTable(items, len(t.members)-items)
	for key, member := range t.members {
		luavm.RawSet(L, table, key, member.toLua(L))
	}
	return table
}
