package luavm

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// An instruction is six bits of opcode, eight of A, nine of C and nine of B.
const (
	maxC        = 0x1FF
	constantBit = 0x100 // in B or C, which is otherwise a register
	noOperation = uint32(lua.OP_NOP) << 26
)

func opcode(instruction uint32) int { return int(instruction >> 26) }
func argA(instruction uint32) int   { return int(instruction >> 18 & 0xFF) }
func argC(instruction uint32) int   { return int(instruction >> 9 & maxC) }
func argB(instruction uint32) int   { return int(instruction & 0x1FF) }
func argBx(instruction uint32) int  { return int(instruction & 0x3FFFF) }

// A site is an expression that can fail. The compiler gives each instruction
// the line of its node, so a site's node has a negative line that stands for it.
type site struct {
	line     int
	operands string // their names, joined by NULs
	scope    *local
	function int // as in local
}

const gotoNote = "goto"

func (r *rewriter) mark(node ast.PositionHolder, operands ...string) {
	r.sites = append(r.sites, site{r.site(node.Line()).line, strings.Join(operands, "\x00"), r.scope, r.depth})
	node.SetLine(-len(r.sites))
}

func (r *rewriter) site(line int) site {
	if line < 0 {
		return r.sites[-line-1]
	}
	return site{line: line}
}

// notePC is the Pc under which a proto's DbgCalls has an instruction's operands.
// It is negative, so that gopher-lua passes over it.
func notePC(pc int) int { return -1 - pc }

// sourcePC is the Pc under which a proto's DbgCalls has its chunk's name.
const sourcePC = math.MinInt

func sourceOf(proto *lua.FunctionProto) string {
	if last := len(proto.DbgCalls) - 1; last >= 0 && proto.DbgCalls[last].Pc == sourcePC {
		return proto.DbgCalls[last].Name
	}
	return "=" + proto.SourceName // the host has compiled it
}

// finish puts the lines and the operators in place, and mends what no rewrite can.
func (r *rewriter) finish(proto *lua.FunctionProto) {
	for i, constant := range proto.Constants {
		if name, ok := constant.(lua.LString); ok && operators[name] != nil {
			proto.Constants[i] = operators[name]
		}
	}
	proto.LineDefined, proto.LastLineDefined = r.site(proto.LineDefined).line, r.site(proto.LastLineDefined).line
	proto.DbgLocals = r.describeLocals(proto.DbgSourcePositions)
	for pc, line := range proto.DbgSourcePositions {
		s, instruction := r.site(line), proto.Code[pc]
		proto.DbgSourcePositions[pc] = s.line
		switch {
		case s.operands == gotoNote && opcode(instruction) == lua.OP_CLOSE && argA(instruction) == 0:
			// A goto with nothing to close would close every variable. The function's
			// first local is ours, so none that has something starts at 0.
			proto.Code[pc] = noOperation
		case strings.Trim(s.operands, "\x00") != "" && opcode(instruction) != lua.OP_LOADK:
			proto.DbgCalls = append(proto.DbgCalls, lua.DbgCall{Pc: notePC(pc), Name: s.operands})
		}
	}
	proto.DbgCalls = append(proto.DbgCalls, lua.DbgCall{Pc: sourcePC, Name: r.chunkName})
	mendLists(proto.Code)
	for _, inner := range proto.FunctionPrototypes {
		r.finish(inner)
	}
}

// mendLists renumbers the batches of 50 in which a constructor stores its items.
// gopher-lua stores a full batch again after each keyed field, and
// loses count after 511 batches.
func mendLists(code []uint32) {
	batches := map[int]uint32{} // so far, by the table's register
	for pc := 0; pc < len(code); pc++ {
		instruction := code[pc]
		table := argA(instruction)
		if opcode(instruction) == lua.OP_NEWTABLE {
			batches[table] = 0
		}
		if opcode(instruction) != lua.OP_SETLIST {
			continue
		}
		before, long := code[pc-1], argC(instruction) == 0 // if so, the next word has the batch
		afterField := (opcode(before) == lua.OP_SETTABLE || opcode(before) == lua.OP_SETTABLEKS) && argA(before) == table
		batch := noOperation
		if afterField && argB(instruction) == lua.FieldsPerFlush {
			code[pc] = noOperation
		} else {
			batches[table]++
			batch = batches[table]
		}
		if long {
			pc++
			code[pc] = batch
		}
	}
}
