package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestTheStoryEndsAndAPlayersCallsCostNoQuery(t *testing.T) {
	var out strings.Builder
	var clock testkit.Clock
	testkit.Must(t, run(t.Context(), os.Getenv("DATABUCKET_TEST_DSN"), &out, clock.Now, clock.Advance))
	for _, want := range []string{`set client:42 epic_stage = 1 +0\n`, `met_king: \(absent\) +0\n`, `as in a tick +0\n`, `the event: invasion`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}
