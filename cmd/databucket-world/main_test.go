package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) {
	if os.Getenv(asRunner) != "" {
		main()
		return
	}
	testkit.Main(m)
}

func TestOwnScripts(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"multi", "compat"} {
		dsn := testkit.Empty(t).DSN
		var out, log strings.Builder
		testkit.Must(t, run(t.Context(), dsn, []string{"-mode", mode}, &out, &log))
		testkit.Equal(t, "log", regexp.MustCompile(`[\d.]+ ms`).ReplaceAllString(log.String(), "N ms"), "world update time: N ms a tick, over 5 ticks\n")
		testkit.Equal(t, "winners", strings.Count(out.String(), "server-first kill"), 1)
		testkit.Equal(t, "losers", strings.Count(out.String(), "too late"), 2)
		testkit.Contains(t, out.String(), "Player3 is login 3 of the day", "map 1: Player3 arrives with the flag from map 33")
	}
}

func TestAuthorsScripts(t *testing.T) {
	t.Parallel()
	db, dir := testkit.Empty(t), t.TempDir()
	dsn := db.DSN
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "a.lua"), []byte(`RegisterServerEvent(23, function(_, map)
		print(GetStateInstanceId(), map:GetPlayers()[1]:IncrBucket("ticks")) end)`), 0o600))
	var out strings.Builder
	testkit.Must(t, run(t.Context(), dsn, []string{"-scripts", dir, "-maps", "33:7", "-ticks", "2", "-mode", "multi", "-character", "5"}, &out, t.Output()))
	testkit.Equal(t, "output", out.String(), "7\t1\n7\t2\n")
	testkit.Equal(t, "rows", db.Text("SELECT character_id, value FROM data_buckets"), "5|2")

	testkit.Must(t, os.WriteFile(filepath.Join(dir, "a.lua"), []byte(`RegisterServerEvent(13, function(_, diff) print(diff == 3600000) end)`), 0o600))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "broken.lua"), []byte("?"), 0o600))
	out.Reset()
	testkit.Must(t, run(t.Context(), dsn, []string{"-scripts", dir, "-ticks", "2", "-diff", "1h", "-real-diff", "-skip-broken"}, &out, t.Output()))
	testkit.Equal(t, "diffs", out.String(), "true\nfalse\n")

	for want, args := range map[string][]string{
		"-mode must": {"-mode", "both"}, `"1:"`: {"-maps", "0,1:"}, "twice": {"-maps", "1,1:0"}, "-scripts:": {"-scripts", filepath.Join(dir, "a.lua")},
	} {
		testkit.Fails(t, run(t.Context(), dsn, args, &out, t.Output()), want)
	}
	dsn = testkit.Old(t, "2023", "utf8mb4_general_ci").DSN
	testkit.Fails(t, run(t.Context(), dsn, nil, &out, t.Output()), "databucket migrate")
}
