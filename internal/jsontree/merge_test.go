package jsontree

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestMergeKeepsWhatTheProgramDidNotChange(t *testing.T) {
	for _, c := range []struct{ stored, before, after, want string }{
		{`{"a":1,"x":1.50}`, `{"a":1}`, `{"a":2}`, `{"a":2,"x":1.50}`},
		{`{"o":{"a":1,"x":1}}`, `{"o":{"a":1}}`, `{"o":{"a":2}}`, `{"o":{"a":2,"x":1}}`},
		{`{"a":1,"b":1,"x":1}`, `{"a":1,"b":1}`, `{"a":1}`, `{"a":1,"x":1}`},
		{`{"a":"1","b":1}`, `{"a":1,"b":1}`, `{"a":1,"b":2}`, `{"a":"1","b":2}`},
		{`{"l":[{"a":1,"x":1}],"n":1}`, `{"l":[{"a":1}],"n":1}`, `{"l":[{"a":1}],"n":2}`, `{"l":[{"a":1,"x":1}],"n":2}`},
		{`{"l":[{"a":1,"x":1}]}`, `{"l":[{"a":1}]}`, `{"l":[{"a":1},{"a":2}]}`, `{"l":[{"a":1,"x":1},{"a":2}]}`},
		{`{"l":[{"a":1,"x":1},{"a":2,"x":2}]}`, `{"l":[{"a":1},{"a":2}]}`, `{"l":[{"a":2}]}`, `{"l":[{"a":2,"x":2}]}`},
		{`{"l":[{"a":1,"x":1}]}`, `{"l":[{"a":1}]}`, `{"l":[{"a":5}]}`, `{"l":[{"a":5,"x":1}]}`},
		{`[1]`, `[1]`, `[1,9]`, `[1,9]`},
		{`[{"a":1},{"a":2}]`, `[{"a":1},{"a":2}]`, `[{"a":3}]`, `[{"a":3}]`},
		{`{"s":{"a":0,"x":7}}`, `{}`, `{"s":{"a":1}}`, `{"s":{"a":1,"x":7}}`},
		{`{"bag":[{"a":1,"x":1}],"bank":null}`, `{"bag":[{"a":1}],"bank":null}`, `{"bag":[],"bank":[{"a":1}]}`, `{"bag":[],"bank":[{"a":1,"x":1}]}`},
		{`{"old":{"a":1,"x":1}}`, `{"old":{"a":1}}`, `{"new":{"a":1}}`, `{"new":{"a":1,"x":1}}`},
		{`[{"a":1,"x":1},{"a":2,"x":2}]`, `[{"a":1},{"a":2}]`, `[{"a":2},{"a":2}]`, `[{"a":2,"x":1},{"a":2,"x":2}]`},
		{`[{"a":1,"n":0}]`, `[{"a":1}]`, `[{"a":2},{"a":3}]`, `[{"a":2},{"a":3}]`},
		{`[{"a":1,"n":1,"x":1},{"a":2,"n":2,"x":2}]`, `[{"a":1,"n":1},{"a":2,"n":2}]`, `[{"a":1,"n":5},{"a":2,"n":6}]`, `[{"a":1,"n":5,"x":1},{"a":2,"n":6,"x":2}]`},
		{`[{"a":1,"n":1,"x":1},{"a":2,"n":2,"x":2}]`, `[{"a":1,"n":1},{"a":2,"n":2}]`, `[{"a":2,"n":2},{"a":1,"n":1}]`, `[{"a":2,"n":2,"x":2},{"a":1,"n":1,"x":1}]`},
		{`text`, `{}`, `{"a":1}`, `{"a":1}`},
	} {
		if got, err := Merge(c.stored, c.before, c.after); got != c.want || err != nil {
			t.Errorf("%s with %s changed to %s = %s, want %s", c.stored, c.before, c.after, got, c.want)
		}
	}
}

func TestMergeRefusesToGuessWhichItemIsWhich(t *testing.T) {
	const stored, before = `[{"a":1,"x":1},{"a":2,"x":2}]`, `[{"a":1},{"a":2}]`
	for _, after := range []string{`[{"a":3}]`, `[{"a":9},{"a":5},{"a":2}]`, `[{"a":2},{"a":9}]`, `[{"a":2},{"a":1}]`, `[{"a":8},{"a":9}]`} {
		if got, err := Merge(stored, before, after); !errors.Is(err, ErrUntraceable) {
			t.Errorf("changed to %s = %s, %v", after, got, err)
		}
	}
}

func TestMergeGivesAProgramThatKnowsEverythingItsOwnResult(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var value func(depth int) string
	value = func(depth int) string {
		var parts []string
		switch kind := random.IntN(3); {
		case depth == 0 || kind == 0:
			return []string{"1", "2", `"1"`, `""`, "null"}[random.IntN(5)]
		case kind == 1:
			for range random.IntN(3) {
				parts = append(parts, value(depth-1))
			}
			return "[" + strings.Join(parts, ",") + "]"
		}
		for _, name := range []string{"a", "b"}[random.IntN(3):] {
			parts = append(parts, `"`+name+`":`+value(depth-1))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	for range 2000 {
		before, after := value(3), value(3)
		if got, err := Merge(before, before, after); got != after || err != nil {
			t.Fatalf("%s changed to %s = %s, %v", before, after, got, err)
		}
	}
}
