package databucket_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestRecipesAreTheExamples(t *testing.T) {
	t.Parallel()
	read := func(name string) string {
		text, err := os.ReadFile(name)
		must(t, err)
		return strings.ReplaceAll(string(text), "\t", "")
	}
	examples := read("example_recipes_test.go")
	recipes := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("docs/recipes.md"), -1)
	testkit.Equal(t, "recipes", len(recipes), strings.Count(examples, "func Example"))
	for _, recipe := range recipes {
		testkit.Contains(t, examples, recipe[1])
	}
}
