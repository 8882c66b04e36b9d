package luavm

import (
	"fmt"
	"math"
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
	case *ast.IdentExpr:
		if l := r.find(e.Value); l != nil {
			l.read = true
		} else { // a metamethod may run, and look at the locals
			r.mark(e)
		}
	case *ast.FunctionExpr:
		e.Stmts = r.function(e.ParList, e.Stmts)
	case *ast.AttrGetExpr:
		r.mark(e, r.name(e.Object))
		e.Object, e.Key = r.expr(e.Object), r.expr(e.Key)
		if _, constant := e.Object.(ast.ConstExpr); constant { // it would be taken for a register
			e.Object = operator("same", e.Object, e.Object)
		}
	case *ast.TableExpr:
		return r.constructor(e)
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
		if isConstant(e.Lhs) && isSimple(e.Rhs) && isTrue(e.Lhs) == (e.Operator == "and") {
			return e.Rhs // as Lua has it: see inRegister
		}
		if isConstant(e.Lhs) { // see condition
			e.Lhs = operator("same", e, e.Lhs)
		}
	case *ast.RelationalOpExpr:
		r.mark(e)
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.StringConcatOpExpr:
		return r.operator("..", e, chain(e)...)
	case *ast.UnaryLenOpExpr:
		return r.operator("#", e, e.Expr)
	case *ast.ArithmeticOpExpr:
		if e.Operator == "%" {
			return r.modulo(e)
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

// constructor leaves the end to finishTable, unless the table is a record or a short list.
func (r *rewriter) constructor(e *ast.TableExpr) ast.Expr {
	items, named, fields := 0, 0, e.Fields
	var last []ast.Expr
	for i, field := range fields {
		field.Key, field.Value = r.expr(field.Key), r.expr(field.Value)
		if field.Key == nil && i == len(fields)-1 && givesMany(field.Value) {
			e.Fields, last = fields[:i], []ast.Expr{field.Value}
			break
		}
		keepOne(field.Value, true) // or else a keyed field's other values become items
		switch field.Key.(type) {
		case nil:
			items++
		case *ast.StringExpr:
			named++
		}
	}
	keyed := len(e.Fields) - items
	if last == nil && (named == len(e.Fields) || keyed == 0 && items <= maxExactSize) {
		return e
	}
	count := func(n int) ast.Expr { return placed(&ast.NumberExpr{Value: strconv.Itoa(n)}, e) }
	call := operator("{}", e, e, count(items), count(keyed))
	call.Args = append(call.Args, last...)
	return call
}

// modulo reads a local on the left last: see inRegister.
func (r *rewriter) modulo(e *ast.ArithmeticOpExpr) ast.Expr {
	call := r.operator("%", e, e.Lhs, e.Rhs)
	if left, right := call.Args[0], call.Args[1]; r.inRegister(left) && !isSimple(right) {
		return operator("% reversed", e, right, left)
	}
	return call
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

// givesMany is true of a call or ... without brackets.
func givesMany(expr ast.Expr) bool {
	switch e := expr.(type) {
	case *ast.FuncCallExpr:
		return !e.AdjustRet
	case *ast.Comma3Expr:
		return !e.AdjustRet
	}
	return false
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
func operator(name string, at ast.PositionHolder, operands ...ast.Expr) *ast.FuncCallExpr {
	keepOne(operands[len(operands)-1], true)
	return placed(&ast.FuncCallExpr{Func: placed(&ast.StringExpr{Value: operatorPrefix + name}, at), Args: operands, AdjustRet: true}, at)
}

// operator also rewrites the operands, and notes their names.
func (r *rewriter) operator(name string, at ast.Expr, operands ...ast.Expr) *ast.FuncCallExpr {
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

// isTrue is for a constant.
func isTrue(constant ast.Expr) bool {
	switch e := constant.(type) {
	case *ast.UnaryNotOpExpr:
		return !isTrue(e.Expr)
	case *ast.NilExpr, *ast.FalseExpr:
		return false
	}
	return true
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
