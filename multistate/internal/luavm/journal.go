package luavm

import (
	"slices"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// A Journal has what variables, fields and metatables were before a script changed
// them, so that a function can start again as if it had never run. It does not see
// the host's own stores, or how far a coroutine has got. The zero Journal is empty.
type Journal struct {
	fields     []field // in the order of their first changes
	oldFields  map[field]lua.LValue
	upvalues   map[*lua.Upvalue]lua.LValue
	metatables map[*lua.LTable]lua.LValue
	// made has the tables that need no undoing. An address keeps no garbage alive,
	// and only a newer table can get it again.
	made map[uintptr]bool
}

type field struct {
	table *lua.LTable
	key   lua.LValue
}

// Record calls f, and notes in j what scripts change meanwhile. A nil j notes nothing.
func (vm *VM) Record(j *Journal, f func()) {
	if j != nil && j.made == nil {
		*j = Journal{
			oldFields: map[field]lua.LValue{}, upvalues: map[*lua.Upvalue]lua.LValue{},
			metatables: map[*lua.LTable]lua.LValue{}, made: map[uintptr]bool{},
		}
	}
	defer func(outer *Journal) { vm.journal = outer }(vm.journal)
	vm.journal = j
	f()
}

// Undo puts back all that j has noted, and empties it. It must not run inside Record.
func (vm *VM) Undo(j *Journal) {
	// A traversal may be under way, from a key that comes back. So each must return
	// to its old place, before a new far key can make its table forget that.
	for _, f := range j.fields {
		if wholeKey(f.key, maxArray) == 0 {
			f.table.RawSetH(f.key, j.oldFields[f])
		}
	}
	for _, f := range slices.Backward(j.fields) {
		if i := wholeKey(f.key, maxArray); i > 0 {
			putItem(vm.L, f.table, i, j.oldFields[f])
		}
	}
	for upvalue, value := range j.upvalues {
		upvalue.SetValue(value)
	}
	for table, metatable := range j.metatables {
		table.Metatable = metatable
	}
	*j = Journal{}
}

// journalOf returns nil unless L's stores are being recorded.
func journalOf(L *lua.LState) *Journal {
	if w, ok := L.Context().(*watchdog); ok {
		return w.vm.journal
	}
	return nil
}

func addressOf(table *lua.LTable) uintptr { return uintptr(unsafe.Pointer(table)) }

// noteField comes before a store by one of our Go functions.
func noteField(L *lua.LState, table *lua.LTable, key lua.LValue) {
	if j := journalOf(L); j != nil {
		j.noteField(table, key)
	}
}

func (j *Journal) noteField(table *lua.LTable, key lua.LValue) {
	if f := (field{table, key}); !j.made[addressOf(table)] && j.oldFields[f] == nil && isKey(key) {
		j.fields, j.oldFields[f] = append(j.fields, f), rawGet(table, key)
	}
}

func noteMetatable(L *lua.LState, table *lua.LTable) {
	if j := journalOf(L); j != nil && !j.made[addressOf(table)] && j.metatables[table] == nil {
		j.metatables[table] = table.Metatable
	}
}

// noteStore finds the table that object[key] = value will change. A __newindex
// function makes stores of its own.
func (j *Journal) noteStore(L *lua.LState, object, key lua.LValue) {
	for range lua.MaxTableGetLoop {
		if table, ok := object.(*lua.LTable); ok && takesStore(L, table, key) {
			j.noteField(table, key)
			return
		}
		if object = L.GetMetaField(object, "__newindex"); isNil(object) || object.Type() == lua.LTFunction {
			return
		}
	}
}

// run runs an instruction, and notes what that changes.
func (j *Journal) run(L *lua.LState, instruction uint32, base *callFrame) int {
	t := threadOf(L)
	switch fn := t.currentFrame.Fn; opcode(instruction) {
	case lua.OP_SETTABLE, lua.OP_SETTABLEKS:
		j.noteStore(L, t.operand(argA(instruction)), t.operand(argB(instruction)))
	case lua.OP_SETGLOBAL:
		j.noteStore(L, fn.Env, fn.Proto.Constants[argBx(instruction)])
	case lua.OP_SETUPVAL:
		if upvalue := fn.Upvalues[argB(instruction)]; j.upvalues[upvalue] == nil {
			j.upvalues[upvalue] = upvalue.Value()
		}
	case lua.OP_NEWTABLE:
		instructions[lua.OP_NEWTABLE](L, instruction, base)
		j.made[addressOf(t.operand(argA(instruction)).(*lua.LTable))] = true
		return 0
	}
	return instructions[opcode(instruction)](L, instruction, base)
}
