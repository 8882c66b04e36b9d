package luavm

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// CompileFile is Compile for the bytes of a file, which may start with a
// byte-order mark or a #! line.
func CompileFile(content []byte, name string) (*lua.FunctionProto, error) {
	source, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(content))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if strings.HasPrefix(source, "#") {
		source = "-- " + source
	}
	return Compile(source, name)
}

// Compile returns code that any number of states can share.
func Compile(source, name string) (_ *lua.FunctionProto, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%s: the compiler failed: %v", name, r)
		}
	}()
	chunk, err := parse.Parse(strings.NewReader(source), name)
	if syntax, ok := errors.AsType[*parse.Error](err); ok && syntax.Pos.Line > 0 {
		return nil, fmt.Errorf("%s:%d: %s near %.40q", name, syntax.Pos.Line, syntax.Message, syntax.Token)
	} else if ok {
		return nil, fmt.Errorf("%s:%d: %s at the end", name, 1+strings.Count(strings.TrimRight(source, " \t\r\n"), "\n"), syntax.Message)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	mendBlock(chunk)
	proto, err := lua.Compile(chunk, name)
	if bad, ok := errors.AsType[*lua.CompileError](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", name, bad.Line, bad.Message)
	}
	return proto, err
}

// throughTemporaries rewrites
//
//	a, t[k] = x, y
//
// as
//
//	do local t1 = t; local k1 = k; local v1, v2 = x, y; t1[k1] = v2; a = v1 end
//
// because gopher-lua assigns to a local before it evaluates the next expression.
func throughTemporaries(s *ast.AssignStmt) ast.Stmt {
	block, count := placed(new(ast.DoBlockStmt), s), 0
	declare := func(n int, values ...ast.Expr) (temporaries []ast.Expr) {
		local := placed(&ast.LocalAssignStmt{Exprs: values}, s)
		for range n {
			count++
			name := "(temporary " + strconv.Itoa(count) + ")" // which no script can spell
			local.Names, temporaries = append(local.Names, name), append(temporaries, placed(&ast.IdentExpr{Value: name}, s))
		}
		block.Stmts = append(block.Stmts, local)
		return temporaries
	}
	for _, target := range s.Lhs {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			field.Object = declare(1, field.Object)[0]
			if _, constant := field.Key.(ast.ConstExpr); !constant {
				field.Key = declare(1, field.Key)[0]
			}
		}
	}
	for i, value := range slices.Backward(declare(len(s.Lhs), s.Rhs...)) {
		block.Stmts = append(block.Stmts, placed(&ast.AssignStmt{Lhs: s.Lhs[i : i+1], Rhs: []ast.Expr{value}}, s))
	}
	return block
}

func placed[T ast.PositionHolder](node T, at ast.PositionHolder) T {
	node.SetLine(at.Line())
	node.SetLastLine(at.LastLine())
	return node
}

func mendBlock(block []ast.Stmt) {
	for i, stmt := range block {
		switch s := stmt.(type) {
		case *ast.AssignStmt:
			mend(s.Lhs...)
			if mend(s.Rhs...); len(s.Lhs) > 1 || len(s.Rhs) > 1 {
				block[i] = throughTemporaries(s)
			}
		case *ast.LocalAssignStmt:
			mend(s.Exprs...)
		case *ast.FuncCallStmt:
			mend(s.Expr)
		case *ast.DoBlockStmt:
			mendBlock(s.Stmts)
		case *ast.WhileStmt:
			mend(s.Condition)
			mendBlock(s.Stmts)
		case *ast.RepeatStmt:
			mend(s.Condition)
			mendBlock(s.Stmts)
		case *ast.IfStmt:
			mend(s.Condition)
			mendBlock(s.Then)
			mendBlock(s.Else)
		case *ast.NumberForStmt:
			mend(s.Init, s.Limit, s.Step)
			mendBlock(s.Stmts)
		case *ast.GenericForStmt:
			mend(s.Exprs...)
			mendBlock(s.Stmts)
		case *ast.FuncDefStmt:
			mend(s.Func)
		case *ast.ReturnStmt:
			mend(s.Exprs...)
		}
	}
}

// mend finds the functions within expressions.
func mend(exprs ...ast.Expr) {
	for _, expr := range exprs {
		switch e := expr.(type) {
		case *ast.FunctionExpr:
			mendBlock(e.Stmts)
		case *ast.AttrGetExpr:
			mend(e.Object, e.Key)
		case *ast.TableExpr:
			for _, field := range e.Fields {
				mend(field.Key, field.Value)
			}
		case *ast.FuncCallExpr:
			mend(e.Func, e.Receiver)
			mend(e.Args...)
		case *ast.LogicalOpExpr:
			mend(e.Lhs, e.Rhs)
		case *ast.RelationalOpExpr:
			mend(e.Lhs, e.Rhs)
		case *ast.StringConcatOpExpr:
			mend(e.Lhs, e.Rhs)
		case *ast.ArithmeticOpExpr:
			mend(e.Lhs, e.Rhs)
		case *ast.UnaryMinusOpExpr:
			mend(e.Expr)
		case *ast.UnaryNotOpExpr:
			mend(e.Expr)
		case *ast.UnaryLenOpExpr:
			mend(e.Expr)
		}
	}
}
