package multistate

import (
	"reflect"
	"sync"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

// data is the Data() of one map or player. It has a lock because any state may
// hold a player.
type data struct {
	mu   sync.Mutex
	root tree
}

var dataMethods = map[string]method{"Get": getData, "Set": setData, "AsTable": func(L *lua.LState, h *handle) int {
	L.SetTop(1)
	return getData(L, h)
}}

// lockData returns h's data, locked.
func lockData(h *handle) *data {
	var d *data
	if h.player != nil {
		d = &h.player.data
	} else {
		d = &h.area.data
	}
	d.mu.Lock()
	if d.root.members == nil {
		d.root.members = map[lua.LValue]tree{}
	}
	return d
}

func getData(L *lua.LState, h *handle) int {
	d := lockData(h)
	defer d.mu.Unlock()
	t := d.root
	for i := 2; i <= L.GetTop(); i++ {
		checkKey(L, i, L.Get(i))
		t = t.members[L.Get(i)]
	}
	return luavm.Return(L, t.toLua(L))
}

// setData makes the tables on its path, but never replaces a plain value with one.
func setData(L *lua.LState, h *handle) int {
	last := L.GetTop() - 1
	if last < 2 || last-1 > maxTreeDepth {
		L.RaiseError("Set takes 1 to %d keys, and then a value", maxTreeDepth)
	}
	for i := 2; i <= last; i++ {
		checkKey(L, i, L.Get(i))
	}
	value := checkTree(L, last+1)
	d := lockData(h)
	defer d.mu.Unlock()
	members := d.root.members
	for i := 2; i < last; i++ {
		next := members[L.Get(i)]
		switch {
		case next.members != nil:
		case value.isNil():
			return 0
		case next.leaf != nil:
			L.ArgError(i, "it holds a "+next.leaf.Type().String()+", not a table")
		default:
			next.members = map[lua.LValue]tree{}
			d.put(h.state.tx, members, L.Get(i), next)
		}
		members = next.members
	}
	d.put(h.state.tx, members, L.Get(last), value)
	return 0
}

// put needs d's lock. tx may be nil.
func (d *data) put(tx *transaction, members map[lua.LValue]tree, key lua.LValue, value tree) {
	if tx != nil {
		old, put := members[key], value.clone()
		tx.undoData = append(tx.undoData, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			if reflect.DeepEqual(members[key], put) { // or else another map has set it since
				d.put(nil, members, key, old)
			}
		})
	}
	if value.isNil() {
		delete(members, key)
	} else {
		members[key] = value
	}
}
