package luavm

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

func (r *rewriter) exprs(exprs []ast.Expr) {
	for i, e := range exprs {
		exprs[i] = r.expr(e)
	}
}

func (r *rewriter) expr(expr ast.Expr) ast.Expr {
	switch e := expr.(type) {
	case *ast.NumberExpr:
		return r.number(e)
	case *ast.FunctionExpr:
		e.Stmts = r.function(e.ParList, e.Stmts)
	case *ast.AttrGetExpr:
		r.mark(e, r.name(e.Object))
		e.Object, e.Key = r.expr(e.Object), r.expr(e.Key)
		if _, constant := e.Object.(ast.ConstExpr); constant { // it would be taken for a register
			e.Object = operator("same", e.Object, e.Object)
		}
	case *ast.TableExpr:
		for _, field := range e.Fields {
			field.Key, field.Value = r.expr(field.Key), r.expr(field.Value)
			if field.Key != nil { // or else its other values become items
				keepOne(field.Value, true)
			}
		}
	case *ast.FuncCallExpr:
		r.calls++
		if e.Func != nil {
			r.mark(e, r.name(e.Func))
		} else {
			r.mark(e, "method '"+e.Method+"'", r.name(e.Receiver))
		}
		e.Func, e.Receiver = r.expr(e.Func), r.expr(e.Receiver)
		r.exprs(e.Args)
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
		if isConstant(e.Lhs) { // see condition
			e.Lhs = operator("same", e, e.Lhs)
		}
	case *ast.RelationalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.StringConcatOpExpr:
		return r.operator("..", e, chain(e)...)
	case *ast.UnaryLenOpExpr:
		return r.operator("#", e, e.Expr)
	case *ast.ArithmeticOpExpr:
		if e.Operator == "%" {
			return r.operator("%", e, e.Lhs, e.Rhs)
		}
		r.mark(e, r.name(e.Lhs), r.name(e.Rhs))
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.UnaryMinusOpExpr:
		r.mark(e, r.name(e.Expr))
		e.Expr = r.expr(e.Expr)
	case *ast.UnaryNotOpExpr:
		e.Expr = r.expr(e.Expr)
	}
	return expr
}

// number respells a numeral, which gopher-lua would read by Go's rules.
func (r *rewriter) number(e *ast.NumberExpr) ast.Expr {
	x, ok := parseNumber(e.Value)
	if !ok {
		r.err = fmt.Errorf("%d: malformed number near %.40q", e.Line(), e.Value)
	}
	e.Value = strconv.FormatFloat(min(x, math.MaxFloat64), 'e', -1, 64)
	if math.IsInf(x, 0) {
		return placed(&ast.ArithmeticOpExpr{Operator: "*", Lhs: e, Rhs: e}, e)
	}
	return e
}

// chain returns the operands of a .. b .. c.
func chain(e *ast.StringConcatOpExpr) (operands []ast.Expr) {
	for {
		operands = append(operands, e.Lhs)
		next, ok := e.Rhs.(*ast.StringConcatOpExpr)
		if !ok {
			return append(operands, e.Rhs)
		}
		e = next
	}
}

// keepOne puts brackets around a call or ..., or takes them away.
func keepOne(expr ast.Expr, one bool) {
	switch e := expr.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = one
	case *ast.Comma3Expr:
		e.AdjustRet = one
	}
}

// operator returns a call of one of the functions in operators.go.
func operator(name string, at ast.PositionHolder, operands ...ast.Expr) ast.Expr {
	keepOne(operands[len(operands)-1], true)
	return placed(&ast.FuncCallExpr{Func: placed(&ast.StringExpr{Value: operatorPrefix + name}, at), Args: operands, AdjustRet: true}, at)
}

// operator also rewrites the operands, and notes their names.
func (r *rewriter) operator(name string, at ast.Expr, operands ...ast.Expr) ast.Expr {
	names := make([]string, len(operands))
	for i, operand := range operands {
		names[i] = r.name(operand)
	}
	r.mark(at, names...)
	r.exprs(operands)
	return operator(name, at, operands...)
}

func isConstant(expr ast.Expr) bool {
	if not, ok := expr.(*ast.UnaryNotOpExpr); ok {
		return isConstant(not.Expr)
	}
	_, constant := expr.(ast.ConstExpr)
	return constant
}

// condition hides a constant, which would compile to a bare jump. A loop that
// starts with one goes astray when the compiler shortens jumps to jumps.
func (r *rewriter) condition(expr ast.Expr) ast.Expr {
	expr = r.expr(expr)
	if _, forever := expr.(*ast.TrueExpr); isConstant(expr) && !forever {
		return operator("same", expr, expr)
	}
	return expr
}

// bound lets a numeric for take a numeric string.
func (r *rewriter) bound(expr ast.Expr, what string) ast.Expr {
	switch expr.(type) {
	case nil, *ast.NumberExpr, *ast.UnaryLenOpExpr, *ast.ArithmeticOpExpr, *ast.UnaryMinusOpExpr:
		return r.expr(expr)
	}
	name := placed(&ast.StringExpr{Value: what}, expr)
	return operator("for", name, r.expr(expr), name)
}

// name describes an operand as Lua's errors do, or returns "".
func (r *rewriter) name(expr ast.Expr) string {
	switch e := expr.(type) {
	case *ast.IdentExpr:
		for i, local := range slices.Backward(r.locals) {
			if local == e.Value && i >= r.outer {
				return "local '" + local + "'"
			} else if local == e.Value {
				return "upvalue '" + local + "'"
			}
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
