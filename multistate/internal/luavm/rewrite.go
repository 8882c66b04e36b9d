package luavm

import (
	"slices"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

// A rewriter turns a syntax tree into one that means the same, and that
// gopher-lua compiles correctly. This file has the statements, and its two
// siblings assignments and expressions. Each rewrite says which fault it avoids.
type rewriter struct {
	sites []site
	err   error

	locals    []string // in scope, innermost last
	outer     int      // how many of them belong to enclosing functions
	counters  []string // variables that go up by steps
	functions int      // how many function expressions it has met
	calls     int      // and calls
	gotos     int      // and gotos, in this function
}

func placed[T ast.PositionHolder](node T, at ast.PositionHolder) T {
	node.SetLine(at.Line())
	node.SetLastLine(at.LastLine())
	return node
}

// temporaries declares n locals whose names no script can spell.
func temporaries(block *ast.DoBlockStmt, n int, values ...ast.Expr) (names []ast.Expr) {
	local := placed(&ast.LocalAssignStmt{Exprs: values}, block)
	for i := range n {
		name := "(temporary " + strconv.Itoa(len(block.Stmts)) + "." + strconv.Itoa(i) + ")"
		local.Names, names = append(local.Names, name), append(names, placed(&ast.IdentExpr{Value: name}, block))
	}
	block.Stmts = append(block.Stmts, local)
	return names
}

func (r *rewriter) function(params *ast.ParList, body []ast.Stmt) []ast.Stmt {
	outer, gotos, counters := r.outer, r.gotos, len(r.counters)
	r.outer, r.gotos = len(r.locals), 0
	body = r.block(body, params.Names...)
	if r.gotos > 0 { // see finish
		body = slices.Insert(body, 0, ast.Stmt(placed(&ast.LocalAssignStmt{Names: []string{"(goto)"}}, body[0])))
	}
	r.outer, r.gotos, r.counters = outer, gotos, r.counters[:counters]
	r.functions++
	return body
}

func (r *rewriter) block(body []ast.Stmt, names ...string) []ast.Stmt {
	return r.blockThen(body, names, func() {})
}

// blockThen calls last while the block's locals are still in scope.
func (r *rewriter) blockThen(body []ast.Stmt, names []string, last func()) []ast.Stmt {
	known := len(r.locals)
	r.locals = append(r.locals, names...)
	for i, stmt := range body {
		body[i] = r.statement(stmt)
	}
	last()
	r.locals = r.locals[:known]
	return body
}

// loop rewrites a loop's body. A break closes the loop's captured variables only
// if the compiler has already seen one captured in its outermost block. So a body
// that makes closures starts with one that is never made:
//
//	local x; if false then return function() return x end end
func (r *rewriter) loop(body []ast.Stmt, names []string, last func()) []ast.Stmt {
	functions := r.functions
	body = r.blockThen(body, names, last)
	if r.functions == functions || len(body) == 0 {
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
		s.Condition, s.Then, s.Else = r.condition(s.Condition), r.block(s.Then), r.block(s.Else)
	case *ast.WhileStmt:
		s.Condition, s.Stmts = r.condition(s.Condition), r.loop(s.Stmts, nil, func() {})
	case *ast.RepeatStmt:
		s.Stmts = r.loop(s.Stmts, nil, func() { s.Condition = r.condition(s.Condition) })
	case *ast.NumberForStmt:
		s.Init, s.Limit, s.Step = r.bound(s.Init, "initial value"), r.bound(s.Limit, "limit"), r.bound(s.Step, "step")
		counters := len(r.counters)
		r.counters = append(r.counters, s.Name)
		s.Stmts = r.loop(s.Stmts, []string{s.Name}, func() {})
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
		r.locals = append(r.locals, s.Names...)
		r.exprs(s.Exprs)
		return
	}
	r.exprs(s.Exprs)
	r.locals = append(r.locals, s.Names...)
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
	s.Stmts = r.loop(s.Stmts, s.Names, func() {})
	if call, ok := s.Exprs[0].(*ast.FuncCallExpr); ok && len(s.Exprs) == 1 && !call.AdjustRet {
		if _, named := call.Func.(*ast.IdentExpr); named {
			return s
		}
	}
	block := placed(new(ast.DoBlockStmt), s)
	s.Exprs = temporaries(block, 3, s.Exprs...)
	block.Stmts = append(block.Stmts, s)
	return block
}
