package jsontree

import "testing"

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
		{`text`, `{}`, `{"a":1}`, `{"a":1}`},
	} {
		if got := Merge(c.stored, c.before, c.after); got != c.want {
			t.Errorf("%s with %s changed to %s = %s, want %s", c.stored, c.before, c.after, got, c.want)
		}
	}
}
