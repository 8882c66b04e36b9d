package luavm

import (
	"slices"

	"github.com/yuin/gopher-lua/ast"
)

// assignment rewrites
//
//	a, t[k] = x, y
//
// as
//
//	do local t1 = t; local k1 = k; local v1, v2 = x, y; t1[k1] = v2; a = v1 end
//
// because gopher-lua works in a local's own register, before it has finished
// reading it. It does so too for one value with and or or, or in brackets.
func (r *rewriter) assignment(s *ast.AssignStmt) ast.Stmt {
	r.noteCounter(s)
	list, calls := listOf(s.Lhs[0]), r.calls
	sparse := make([]bool, len(s.Lhs))
	for i, target := range s.Lhs {
		field, ok := target.(*ast.AttrGetExpr)
		sparse[i] = ok && r.mayBeSparse(field.Key)
	}
	r.exprs(s.Lhs)
	r.exprs(s.Rhs)
	// t[#t + 1] = v is one call, not two steps, if nothing in v can change t's length.
	if list != nil && len(s.Lhs) == 1 && len(s.Rhs) == 1 && r.calls == calls {
		return statementOf(operator("append", s.Lhs[0], list, s.Rhs[0]), s)
	}
	_, logical := s.Rhs[0].(*ast.LogicalOpExpr)
	if _, toName := s.Lhs[0].(*ast.IdentExpr); len(s.Lhs) == 1 && len(s.Rhs) == 1 && (!logical || !toName) {
		return assign(s.Lhs[0], s.Rhs[0], sparse[0], s)
	}
	block := placed(new(ast.DoBlockStmt), s)
	for _, target := range s.Lhs {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			field.Object = temporaries(block, 1, field.Object)[0]
			if _, constant := field.Key.(ast.ConstExpr); !constant {
				field.Key = temporaries(block, 1, field.Key)[0]
			}
		}
	}
	for i, value := range slices.Backward(temporaries(block, len(s.Lhs), s.Rhs...)) {
		block.Stmts = append(block.Stmts, assign(s.Lhs[i], value, sparse[i], s))
	}
	return block
}

// assign stores one value. A key that may be an item id goes through store.
func assign(target, value ast.Expr, sparse bool, at ast.Stmt) ast.Stmt {
	if field, ok := target.(*ast.AttrGetExpr); ok && sparse {
		return statementOf(operator("[]=", field, field.Object, field.Key, value), at)
	}
	keepOne(value, false)
	return placed(&ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{value}}, at)
}

func statementOf(call ast.Expr, at ast.Stmt) ast.Stmt {
	keepOne(call, false)
	return placed(&ast.FuncCallStmt{Expr: call}, at)
}

// mayBeSparse is false of the keys that lists and records are filled by, which must stay quick.
func (r *rewriter) mayBeSparse(key ast.Expr) bool {
	switch e := key.(type) {
	case *ast.StringExpr, *ast.StringConcatOpExpr, *ast.UnaryLenOpExpr:
		return false
	case *ast.NumberExpr:
		x, _ := parseNumber(e.Value)
		return x > 1000
	case *ast.IdentExpr:
		return !slices.Contains(r.counters, e.Value)
	case *ast.ArithmeticOpExpr:
		return e.Operator != "+" && e.Operator != "-" || r.mayBeSparse(e.Lhs) || r.mayBeSparse(e.Rhs)
	}
	return true
}

// noteCounter remembers the n of n = n + 1.
func (r *rewriter) noteCounter(s *ast.AssignStmt) {
	if name := nameOf(s.Lhs[0]); name != "" && nameOf(lessOne(s.Rhs[0])) == name && !slices.Contains(r.counters, name) {
		r.counters = append(r.counters, name)
	}
}

// listOf returns the t of t[#t + 1], or nil.
func listOf(target ast.Expr) ast.Expr {
	if field, ok := target.(*ast.AttrGetExpr); ok && nameOf(field.Object) != "" {
		if length, ok := lessOne(field.Key).(*ast.UnaryLenOpExpr); ok && nameOf(length.Expr) == nameOf(field.Object) {
			return field.Object
		}
	}
	return nil
}

// lessOne returns the x of x + 1, or nil.
func lessOne(expr ast.Expr) ast.Expr {
	if sum, ok := expr.(*ast.ArithmeticOpExpr); ok && sum.Operator == "+" {
		if one, ok := sum.Rhs.(*ast.NumberExpr); ok && one.Value == "1" {
			return sum.Lhs
		}
	}
	return nil
}

// nameOf returns "" for anything but a variable.
func nameOf(expr ast.Expr) string {
	if variable, ok := expr.(*ast.IdentExpr); ok {
		return variable.Value
	}
	return ""
}
