package luavm

import (
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// A rewriter turns a syntax tree into one that means the same, and that
// gopher-lua compiles correctly. This file has the statements, and its two
// siblings assignments and expressions. Each rewrite says which fault it avoids.
type rewriter struct {
	chunkName string
	sites     []site
	err       error

	scope      *local
	depth      int // of the function, where the chunk is 1
	conditions int // how many ifs are around the statement
	counters   []counter
	functions  int // how many function expressions it has met
	calls      int // and calls
	gotos      int // and gotos, in this function
}

func placed[T ast.PositionHolder](node T, at ast.PositionHolder) T {
	node.SetLine(at.Line())
	node.SetLastLine(at.LastLine())
	return node
}

// temporaries declares n locals of our own.
func temporaries(block *ast.DoBlockStmt, n int, values ...ast.Expr) (names []ast.Expr) {
	local := placed(&ast.LocalAssignStmt{Exprs: values}, block)
	for i := range n {
		name := temporaryPrefix + strconv.Itoa(len(block.Stmts)) + "." + strconv.Itoa(i) + ")"
		local.Names, names = append(local.Names, name), append(names, placed(&ast.IdentExpr{Value: name}, block))
	}
	block.Stmts = append(block.Stmts, local)
	return names
}

func (r *rewriter) function(params *ast.ParList, body []ast.Stmt) []ast.Stmt {
	scope, gotos, counters := r.scope, r.gotos, len(r.counters)
	r.depth, r.gotos = r.depth+1, 0
	r.declare(params.Names...)
	var arg *local
	if params.HasVargs && lua.CompatVarArg {
		r.declare("arg")
		arg = r.scope
	}
	body = r.guardedBlock(body, func(bool) bool { return r.gotos > 0 }) // see finish
	if arg != nil && arg.read {
		first := body[0]
		body = slices.Insert(body, 0, statementOf(operator("arg", first, placed(&ast.IdentExpr{Value: "arg"}, first)), first))
	}
	r.scope, r.depth, r.gotos, r.counters = scope, r.depth-1, gotos, r.counters[:counters]
	r.functions++
	return body
}

func (r *rewriter) block(body []ast.Stmt) []ast.Stmt {
	return r.guardedBlock(body, func(closures bool) bool {
		return closures && slices.ContainsFunc(body, func(stmt ast.Stmt) bool {
			_, isLabel := stmt.(*ast.LabelStmt)
			return isLabel
		})
	})
}

// loop rewrites a loop's body, in the scope of its variables.
func (r *rewriter) loop(body []ast.Stmt, names ...string) []ast.Stmt {
	scope := r.scope
	r.declare(names...)
	body = r.guardedBlock(body, func(closures bool) bool { return closures })
	r.scope = scope
	return body
}

// guardedBlock rewrites a block. A break, or a goto back to a label, closes the
// block's captured variables only if the compiler has already seen one captured.
// So a block that needs it starts with a closure that is never made:
//
//	local x; if false then return function() return x end end
//
// needsGuard is told whether the block makes closures, while its locals are still in scope.
func (r *rewriter) guardedBlock(body []ast.Stmt, needsGuard func(closures bool) bool) []ast.Stmt {
	functions := r.functions
	r.declare(temporaryPrefix + "guard)")
	guard := r.scope
	for i, stmt := range body {
		body[i] = r.statement(stmt)
	}
	guard.unused = !needsGuard(r.functions > functions) || len(body) == 0
	r.scope = guard.outer
	if guard.unused {
		return body
	}
	start := placed(new(ast.DoBlockStmt), body[0])
	returning := func(values ...ast.Expr) []ast.Stmt { return []ast.Stmt{placed(&ast.ReturnStmt{Exprs: values}, start)} }
	closure := placed(&ast.FunctionExpr{ParList: new(ast.ParList), Stmts: returning(temporaries(start, 1)...)}, start)
	never := placed(&ast.IfStmt{Condition: placed(new(ast.FalseExpr), start), Then: returning(closure)}, start)
	return slices.Concat(start.Stmts, []ast.Stmt{never}, body)
}

func (r *rewriter) statement(stmt ast.Stmt) ast.Stmt {
	switch s := stmt.(type) {
	case *ast.AssignStmt:
		return r.assignment(s)
	case *ast.LocalAssignStmt:
		r.local(s)
	case *ast.FuncDefStmt:
		if s.Name.Func == nil {
			s.Name.Func = placed(&ast.AttrGetExpr{Object: s.Name.Receiver, Key: placed(&ast.StringExpr{Value: s.Name.Method}, s)}, s)
			s.Func.ParList.Names = slices.Insert(s.Func.ParList.Names, 0, "self")
		}
		return r.assignment(placed(&ast.AssignStmt{Lhs: []ast.Expr{s.Name.Func}, Rhs: []ast.Expr{s.Func}}, s))
	case *ast.FuncCallStmt:
		s.Expr = r.expr(s.Expr)
	case *ast.ReturnStmt:
		r.exprs(s.Exprs)
	case *ast.DoBlockStmt:
		s.Stmts = r.block(s.Stmts)
	case *ast.IfStmt:
		s.Condition = r.condition(s.Condition)
		r.conditions++
		s.Then, s.Else = r.block(s.Then), r.block(s.Else)
		r.conditions--
	case *ast.WhileStmt:
		s.Condition, s.Stmts = r.condition(s.Condition), r.loop(s.Stmts)
	case *ast.RepeatStmt:
		s.Stmts = r.guardedBlock(s.Stmts, func(closures bool) bool {
			functions := r.functions
			s.Condition = r.condition(s.Condition) // it sees the body's locals
			return closures || r.functions > functions
		})
	case *ast.NumberForStmt:
		s.Init, s.Limit, s.Step = r.bound(s.Init, "initial value"), r.bound(s.Limit, "limit"), r.bound(s.Step, "step")
		counters := len(r.counters)
		r.counters = append(r.counters, counter{s.Name, r.conditions})
		s.Stmts = r.loop(s.Stmts, "(for index)", "(for limit)", "(for step)", s.Name)
		r.counters = r.counters[:counters]
	case *ast.GenericForStmt:
		return r.genericFor(s)
	case *ast.BreakStmt:
		// No loop may start with a jump: see condition.
		block := placed(new(ast.DoBlockStmt), s)
		temporaries(block, 1)
		block.Stmts = append(block.Stmts, s)
		return block
	case *ast.GotoStmt:
		r.gotos++
		r.mark(s, gotoNote)
	}
	return stmt
}

// local keeps `local f = function` from seeing f, as `local function f` does.
// Only the second has a last line, and the compiler tells them by their shape.
func (r *rewriter) local(s *ast.LocalAssignStmt) {
	if s.LastLine() != 0 {
		r.declare(s.Names...)
		r.exprs(s.Exprs)
		return
	}
	r.exprs(s.Exprs)
	r.declare(s.Names...)
	if len(s.Names) == 1 && len(s.Exprs) == 1 {
		if _, isFunction := s.Exprs[0].(*ast.FunctionExpr); isFunction {
			s.Exprs = append(s.Exprs, placed(new(ast.NilExpr), s))
		}
	}
}

// genericFor gives the loop exactly three values, unless it has a plain call.
// gopher-lua leaves the missing ones as the last loop left them.
func (r *rewriter) genericFor(s *ast.GenericForStmt) ast.Stmt {
	r.exprs(s.Exprs)
	scope, block := r.scope, placed(new(ast.DoBlockStmt), s)
	if call, ok := s.Exprs[0].(*ast.FuncCallExpr); !ok || len(s.Exprs) > 1 || call.AdjustRet || nameOf(call.Func) == "" {
		s.Exprs = temporaries(block, 3, s.Exprs...)
		r.declare(nameOf(s.Exprs[0]), nameOf(s.Exprs[1]), nameOf(s.Exprs[2]))
	}
	r.declare("(for generator)", "(for state)", "(for control)")
	r.mark(s)
	s.Stmts = r.loop(s.Stmts, s.Names...)
	r.scope = scope
	block.Stmts = append(block.Stmts, s)
	return block
}
