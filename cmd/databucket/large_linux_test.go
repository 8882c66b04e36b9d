package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/databucket/databucket/internal/testkit"
)

func TestLargeExportAndImport(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"all.jsonl", "all.csv"} {
		t.Run(name, func(t *testing.T) { exportAndImport(t, name) })
	}
}

func exportAndImport(t *testing.T, name string) {
	digits, rows := 4, "10000"
	if os.Getenv("DATABUCKET_TEST_LARGE") != "" {
		digits, rows = 6, "1000000"
	}
	from, to := newOperator(t), newOperator(t)
	from.Do("INSERT INTO data_buckets (`key`, value, character_id, expires) SELECT CONCAT('quest_flag_', n % 100), REPEAT(n, 15), n DIV 100, " +
		"IF(n % 3, 0, 4000000000 + n) FROM " + testkit.Numbers(digits) + " ORDER BY n")
	path := filepath.Join(t.TempDir(), name)
	export, restore := from.command("export", "-o", path), to.command("import", path)
	testkit.Must(t, export.Run())
	testkit.Must(t, restore.Run())
	const checksum = "SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', `key`, value, character_id, expires))) FROM data_buckets"
	testkit.Contains(t, from.Text(checksum), rows+"|")
	testkit.Equal(t, "checksum", to.Text(checksum), from.Text(checksum))
	if digits < 6 {
		return // a child's peak counts that of the test, which the race detector swells
	}
	for name, state := range map[string]*os.ProcessState{"export": export.ProcessState, "import": restore.ProcessState} {
		megabytes := peakMegabytes(state)
		t.Logf("%s of %s rows: at most %d MB, and %s of its own CPU time", name, rows, megabytes, (state.UserTime() + state.SystemTime()).Round(time.Second))
		if megabytes >= 100 {
			t.Error("that is not under 100 MB")
		}
	}
}

func TestLargeRestore(t *testing.T) {
	t.Parallel()
	digits, players := 3, "30"
	if os.Getenv("DATABUCKET_TEST_LARGE") != "" {
		digits, players = 6, "3000"
	}
	o := newOperator(t)
	o.run(0, "history", "enable")
	o.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT CONCAT('k', n % 30), n, 1 + n DIV 30 FROM " + testkit.Numbers(digits))
	const checksum = "SELECT SUM(CRC32(CONCAT_WS('|', id, `key`, value))) FROM data_buckets"
	for _, where := range []string{"`key` = 'k1' AND character_id <= " + players, "`key` = 'k1'"} {
		before, then := o.Text(checksum), o.now()
		o.Do("UPDATE data_buckets SET value = value * 2 WHERE " + where)
		restore, start := o.command("restore", "client:*", "--key", "k1", "--at", then, "--yes"), time.Now()
		testkit.Must(t, restore.Run())
		testkit.Equal(t, "checksum", o.Text(checksum), before)
		t.Logf("restore of %s: %s, at most %d MB", where, time.Since(start).Round(time.Second), peakMegabytes(restore.ProcessState))
	}
}

func peakMegabytes(state *os.ProcessState) int64 {
	return state.SysUsage().(*syscall.Rusage).Maxrss * 1024 / 1e6
}
