package luavm

import (
	"errors"
	"fmt"
	"regexp"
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
func Compile(source, file string) (*lua.FunctionProto, error) { return compile(source, "@"+file) }

// compile takes the chunk's name as loadstring does.
func compile(source, chunkName string) (_ *lua.FunctionProto, err error) {
	name := shortSource(chunkName)
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%s: the compiler failed: %v", name, r)
		}
	}()
	if source, err = mendSource(source); err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	chunk, err := parse.Parse(strings.NewReader(source), name)
	if syntax, ok := errors.AsType[*parse.Error](err); ok && syntax.Pos.Line > 0 {
		return nil, fmt.Errorf("%s:%d: %s near %.40q", name, syntax.Pos.Line, syntax.Message, syntax.Token)
	} else if ok {
		return nil, fmt.Errorf("%s:%d: %s at the end", name, 1+strings.Count(strings.TrimRight(source, " \t\r\n"), "\n"), syntax.Message)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r := &rewriter{chunkName: chunkName}
	chunk = r.function(&ast.ParList{}, chunk)
	if r.err != nil {
		return nil, fmt.Errorf("%s:%w", name, r.err)
	}
	proto, err := lua.Compile(chunk, name)
	if bad, ok := errors.AsType[*lua.CompileError](err); ok {
		if m := gotoLine.FindStringSubmatch(bad.Message); m != nil {
			bad.Line, _ = strconv.Atoi(m[1]) // it is digits
			bad.Message = strings.Replace(bad.Message, m[0], "", 1)
		}
		return nil, fmt.Errorf("%s:%d: %s", name, r.site(bad.Line).line, bad.Message)
	} else if err != nil {
		return nil, err
	}
	r.finish(proto)
	return proto, nil
}

// gotoLine is how the compiler names a goto that it refuses. The error's own line is another.
var gotoLine = regexp.MustCompile(` at line (-?\d+)`)

var (
	longBracket = regexp.MustCompile(`^(?:--)?\[(=*)\[`)
	quoted      = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')`)
	escape      = regexp.MustCompile(`(?s)\\(\d{3}|.)`)
)

// mendSource makes up for gopher-lua's scanner, which wraps the escape \300 into
// a byte, and takes the comment --[== for the start of a long one.
func mendSource(source string) (string, error) {
	var mended strings.Builder
	for rest := source; ; {
		start := strings.IndexAny(rest, `"'[-`)
		if start < 0 {
			return mended.String() + rest, nil
		}
		mended.WriteString(rest[:start])
		rest = rest[start:]
		token := rest[:1]
		if open := longBracket.FindStringSubmatch(rest); open != nil {
			before, _, _ := strings.Cut(rest, "]"+open[1]+"]")
			token = before
		} else if strings.HasPrefix(rest, "--") {
			mended.WriteString("--")
			end := strings.IndexAny(rest, "\r\n")
			if end < 0 {
				end = len(rest)
			}
			rest, token = rest[end:], ""
		} else if text := quoted.FindString(rest); text != "" {
			token = text
			for _, e := range escape.FindAllStringSubmatch(text, -1) {
				if len(e[1]) == 3 && e[1] > "255" && e[1] <= "999" {
					return "", fmt.Errorf("%d: escape sequence too large near %.40q", 1+strings.Count(mended.String(), "\n"), text)
				}
			}
		}
		mended.WriteString(token)
		rest = rest[len(token):]
	}
}
