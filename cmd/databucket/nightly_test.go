package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestTheManualsNightlyRoutine(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/command.md")
	testkit.Must(t, err)
	_, script, _ := strings.Cut(string(manual), "#!/bin/sh\n")
	script, _, _ = strings.Cut(script, "```")
	o, backups := newOperator(t), t.TempDir()
	night := func() (output string, status int) {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
		cmd.Dir, cmd.Env = backups, o.command().Env
		cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
		out, _ := cmd.CombinedOutput()
		return string(out), cmd.ProcessState.ExitCode()
	}
	o.run(0, "history", "enable")
	o.Do("INSERT INTO data_buckets (`key`, value, expires) VALUES ('flag', '1', 0), ('cooldown', '1', 5)")
	o.Do("UPDATE databucket_history SET at = at - INTERVAL 40 DAY WHERE `key` = 'flag'")

	output, status := night()
	testkit.Equal(t, "a good night's output", output, "")
	testkit.Equal(t, "its status", status, 0)
	testkit.Equal(t, "keys", o.Text(globalKeys), "flag")
	testkit.Equal(t, "old records", o.Text("SELECT COUNT(*) FROM databucket_history WHERE `key` = 'flag'"), "0")
	files, err := filepath.Glob(filepath.Join(backups, "*"))
	testkit.Must(t, err)
	testkit.Equal(t, "backups", len(files), 1)
	newOperator(t).prints("wrote 1 bucket\n", "import", files[0])

	o.Do("DROP TRIGGER databucket_history_delete")
	output, status = night()
	testkit.Contains(t, output, "PROBLEM", "databucket_history_delete")
	testkit.Equal(t, "a bad night's status", status, 2)
}
