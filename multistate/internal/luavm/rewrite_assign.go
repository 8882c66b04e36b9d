package luavm

import (
	"slices"

	"github.com/yuin/gopher-lua/ast"
)

// assignment rewrites
//
//	a, t.u[k + 1] = x, y
//
// as
//
//	do local t1 = t.u; local k1 = k + 1; local v1, v2 = x, y; t1[k1] = v2; a = v1 end
//
// because gopher-lua works in a local's own register, before it has finished
// reading it. It does so too for one value with and or or, or in brackets.
// A table or key that is a local gets no copy: see inRegister.
func (r *rewriter) assignment(s *ast.AssignStmt) ast.Stmt {
	r.noteCounter(s)
	list, calls := listOf(s.Lhs[0]), r.calls
	watched := make([]bool, len(s.Lhs))
	for i, target := range s.Lhs {
		field, ok := target.(*ast.AttrGetExpr)
		watched[i] = ok && r.needsStore(field.Key, s)
	}
	r.exprs(s.Lhs)
	r.exprs(s.Rhs)
	if len(s.Lhs) == 1 && len(s.Rhs) == 1 {
		// t[#t + 1] = v is one call, not two steps, if nothing in v can change t's length.
		if list != nil && r.calls == calls {
			return statementOf(operator("append", s.Lhs[0], list, s.Rhs[0]), s)
		}
		if isDirect(s.Lhs[0], s.Rhs[0], watched[0]) {
			return assign(s.Lhs[0], s.Rhs[0], watched[0], s)
		}
	}
	block := placed(new(ast.DoBlockStmt), s)
	var uncopied []*ast.Expr
	for _, target := range s.Lhs {
		field, ok := target.(*ast.AttrGetExpr)
		if !ok {
			for _, part := range uncopied { // t[i], i = x, y uses the old i
				if nameOf(*part) == nameOf(target) {
					*part = temporaries(block, 1, *part)[0]
				}
			}
			continue
		}
		for _, part := range []*ast.Expr{&field.Object, &field.Key} {
			if _, constant := (*part).(ast.ConstExpr); r.inRegister(*part) {
				uncopied = append(uncopied, part)
			} else if !constant {
				*part = temporaries(block, 1, *part)[0]
			}
		}
	}
	for i, value := range slices.Backward(temporaries(block, len(s.Lhs), s.Rhs...)) {
		block.Stmts = append(block.Stmts, assign(s.Lhs[i], value, watched[i], s))
	}
	return block
}

// isDirect is true of a single assignment that needs no temporaries.
func isDirect(target, value ast.Expr, watched bool) bool {
	field, ok := target.(*ast.AttrGetExpr)
	if !ok {
		_, logical := value.(*ast.LogicalOpExpr)
		return !logical
	}
	return isSimple(field.Key) && isSimple(value) || !watched && nameOf(field.Key) == ""
}

// isSimple is true of a constant or a variable.
func isSimple(expr ast.Expr) bool { return isConstant(expr) || nameOf(expr) != "" }

// assign stores one value, through store if that is to watch.
func assign(target, value ast.Expr, watched bool, at ast.Stmt) ast.Stmt {
	if field, ok := target.(*ast.AttrGetExpr); ok && watched {
		return statementOf(operator("[]=", field, field.Object, field.Key, value), at)
	}
	keepOne(value, false)
	return placed(&ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{value}}, at)
}

func statementOf(call ast.Expr, at ast.Stmt) ast.Stmt {
	keepOne(call, false)
	return placed(&ast.FuncCallStmt{Expr: call}, at)
}

// needsStore is false of the keys that records and lists are filled by, which must stay quick.
func (r *rewriter) needsStore(key ast.Expr, s *ast.AssignStmt) bool {
	switch e := key.(type) {
	case *ast.StringExpr:
		return stringArithmetic[e.Value] != nil // see keepStringArithmetic
	case *ast.StringConcatOpExpr:
		return false
	}
	_, removes := s.Rhs[0].(*ast.NilExpr)
	return removes || !r.counts(key, len(s.Lhs) > 1)
}

// A counter is a variable that goes by steps.
type counter struct {
	name       string
	conditions int // the rewriter's, where it takes its step
}

// counts is true of a counter, or one plus or minus a number. Under a further if
// it may skip keys, and does not count, except in a swap.
func (r *rewriter) counts(key ast.Expr, swap bool) bool {
	if sum, ok := key.(*ast.ArithmeticOpExpr); ok && (sum.Operator == "+" || sum.Operator == "-") {
		_, near := sum.Rhs.(*ast.NumberExpr)
		return near && r.counts(sum.Lhs, swap)
	}
	return slices.ContainsFunc(r.counters, func(c counter) bool {
		return c.name == nameOf(key) && (swap || c.conditions == r.conditions)
	})
}

// noteCounter remembers the n of n = n + 1.
func (r *rewriter) noteCounter(s *ast.AssignStmt) {
	c := counter{nameOf(s.Lhs[0]), r.conditions}
	if c.name != "" && nameOf(lessOne(s.Rhs[0])) == c.name && !slices.Contains(r.counters, c) {
		r.counters = append(r.counters, c)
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
