package jsontree_test

import (
	"fmt"
	"testing"

	"github.com/databucket/databucket/internal/jsontree"
)

func TestDiff(t *testing.T) {
	for _, c := range [][3]string{
		{`{"a":1, "b":{"c":"x"}}`, `{"b":{"c":"x"},"a":1}`, "[]"},
		{`{"a":1,"f":{"air":"1","b":[1]}}`, `{"a":2,"f":{"b":[2]}}`, "[{.a 1 2 true true} {.f.air 1  true false} {.f.b [1] [2] true true}]"},
		{`{}`, `{"f":{"g":{"h":null}},"e":{}}`, "[{.e  {} false true} {.f.g.h  null false true}]"},
		{`{"a":"1"}`, `{"a":1}`, `[{.a "1" 1 true true}]`},
		{`{"a":"x"}`, `{"a":{"b":1}}`, `[{.a x {"b":1} true true}]`},
	} {
		if got := fmt.Sprint(jsontree.Diff(jsontree.Parse(c[0]), jsontree.Parse(c[1]))); got != c[2] {
			t.Errorf("Diff(%s, %s) = %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestGraft(t *testing.T) {
	for _, c := range []struct{ onto, from, want string }{
		{`{"z":1}`, `{"f":{"air":[1],"fire":1}}`, `{"f":{"air":[1]},"z":1}`},
		{`{"f":{"air":1,"fire":1}}`, `{}`, `{"f":{"fire":1}}`},
		{`{"f":{"air":1}}`, `{}`, `{}`},
		{`{"f":{"air":1}}`, `{"f":{}}`, `{"f":{}}`},
		{`{"f":{"air":1},"z":1}`, `text`, `{"z":1}`},
		{`{"f":"text"}`, `{"f":{"air":1}}`, ``},
		{`text`, `{"f":{"air":1}}`, ``},
	} {
		onto := jsontree.Parse(c.onto)
		if got, ok := jsontree.Graft(onto, jsontree.Parse(c.from), ".f.air"); got != c.want || ok != (got != "") || onto.String() != c.onto {
			t.Errorf("Graft(%s, %s) = %s, %t, and left %s; want %s", c.onto, c.from, got, ok, onto, c.want)
		}
	}
}
