package main

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestActivityLeadsToTheUndo(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	_, stderr := o.run(2, "history", "activity")
	testkit.Contains(t, stderr, "not enabled")
	o.run(0, "history", "enable")
	o.Do("INSERT INTO data_buckets (`key`, value) SELECT CONCAT(n + 1, '-it''s $HOME'), 10 FROM " + testkit.Numbers(2) + " WHERE n < 30")
	out, stderr := o.run(0, "history", "activity", "--check")
	testkit.Contains(t, out+stderr, "{n}-it's $HOME", "too little history")

	o.Do("UPDATE databucket_history SET at = at - INTERVAL 30 HOUR WHERE id > 0")
	o.run(0, "incr", "*", "{id}-it's $HOME", "10", "--yes", "--by", "gm")
	out, _ = o.run(0, "history", "activity", "--check")
	testkit.Contains(t, out, "author:gm, operation ")

	before := o.dump()
	o.Do("UPDATE data_buckets SET value = value * 2")
	out, _ = o.run(2, "history", "activity", "--check", "--json")
	testkit.Contains(t, out, `"changes":30,"owners":30,"net":600,"usual_changes":0,"usual_net":0,"marked":true,"findings":[{"measure":"doublings","value":30`)
	out, _ = o.run(0, "history", "activity", "--since", "15m")
	testkit.Contains(t, out, "30 values were doubled")

	words := strings.TrimPrefix(regexp.MustCompile(`databucket log .*`).FindString(out), "databucket log ")
	shell := exec.CommandContext(t.Context(), "sh", "-c", binary+" undo --yes "+words)
	shell.Env = o.command().Env
	if printed, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("undo %s: %v\n%s", words, err, printed)
	}
	testkit.Equal(t, "undone", o.dump(), before)
	o.run(0, "history", "activity", "--check")
}
