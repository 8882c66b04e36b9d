package jsontree

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"testing"
)

func TestEditsKeepTheSizeAndTheForm(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	names, texts := []string{".a", ".b", ".", ".\"é\n"}, []string{"", "x", "\\\x01<"}
	tree := Parse(` {"b": [1, {"z": 1.10}], "": 7} `)
	for step := range 20000 {
		var path string
		for range 1 + random.IntN(3) {
			path += names[random.IntN(len(names))]
		}
		before, text := tree.String(), texts[random.IntN(len(texts))]
		if _, found := tree.Get(path); found && random.IntN(2) == 0 {
			tree.Delete(path)
			if _, found := tree.Get(path); found {
				t.Fatalf("step %d: %q survived Delete", step, path)
			}
		} else if err := tree.Set(path, text, AsString, 150); err != nil && tree.String() != before {
			t.Fatalf("step %d: %v, and yet %s became %s", step, err, before, tree)
		} else if got, _ := tree.Get(path); err == nil && got != text {
			t.Fatalf("step %d: %q holds %q, want %q", step, path, got, text)
		}
		if now := tree.String(); tree.Size() != len(now) || len(now) > 150 || !json.Valid([]byte(now)) || Parse(now).String() != now {
			t.Fatalf("step %d: size %d of %s", step, tree.Size(), now)
		}
	}
}

func TestSet(t *testing.T) {
	tree := Parse(`{"n":5,"s":"5","o":{"l":[]}}`)
	for _, path := range []string{".n", ".s", ".new"} {
		if err := tree.Set(path, "6", AsItWas, 100); err != nil {
			t.Fatal(err)
		}
	}
	if want := `{"n":6,"new":"6","o":{"l":[]},"s":"6"}`; tree.String() != want {
		t.Errorf("got %s, want %s", tree, want)
	}
	if err, _ := errors.AsType[*NotObjectError](tree.Set(".o.l.x.y", "", AsString, 100)); err == nil || err.Path != ".o.l" {
		t.Errorf("through an array: %#v", err)
	}
	if err := tree.Set(".o", "", AsString, 100); !errors.Is(err, ErrNotLeaf) {
		t.Errorf("over an object: %v", err)
	}
	if err := Parse("[1]").Set(".a", "", AsString, 100); err == nil {
		t.Error("an array took a member")
	}
}
