package databucket_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func warningsOfOpen(t *testing.T, dsn string) (zone, string) {
	t.Helper()
	var log strings.Builder
	z := openZone(t, dsn, databucket.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	return z, log.String()
}

// The server itself says whether each warning is true.
func TestOpenWarnsOfAnAccountThatIgnoresReadOnly(t *testing.T) {
	t.Parallel()
	admin := testkit.Connect(t, testkit.Private(t))
	const user = "zone@'127.0.0.1'"
	grants := [][]string{
		{"GRANT PROCESS, RELOAD ON *.* TO " + user}, {"GRANT ALL ON *.* TO " + user}, {"GRANT SUPER ON *.* TO " + user},
	}
	switch {
	case admin.IsMariaDB():
		grants = append(grants, []string{"GRANT READ_ONLY ADMIN ON *.* TO " + user},
			[]string{"CREATE ROLE boss", "GRANT ALL ON *.* TO boss", "GRANT boss TO " + user, "SET DEFAULT ROLE boss FOR " + user})
	case !strings.HasPrefix(admin.Text("SELECT @@version"), "5."):
		grants = append(grants, []string{"GRANT BACKUP_ADMIN, CONNECTION_ADMIN ON *.* TO " + user},
			[]string{"CREATE ROLE boss", "GRANT SUPER ON *.* TO boss", "GRANT boss TO " + user, "SET DEFAULT ROLE boss TO " + user})
	}
	admin.Do("SET GLOBAL read_only = 1")
	for i, statements := range grants {
		admin.Do("DROP USER IF EXISTS " + user)
		admin.Do("CREATE USER " + user + " IDENTIFIED BY 'secret'")
		admin.Do("GRANT ALL ON `" + admin.Text("SELECT DATABASE()") + "`.* TO " + user)
		for _, statement := range statements {
			admin.Do(statement)
		}
		z, warnings := warningsOfOpen(t, "zone:secret"+admin.DSN[strings.LastIndex(admin.DSN, "@"):])
		wrote := z.Set(t.Context(), global, "k", "v") == nil
		testkit.Equal(t, "warned after "+statements[0], strings.Contains(warnings, "read_only"), wrote)
		if i < 2 {
			testkit.Equal(t, "wrote after "+statements[0], wrote, i == 1)
		}
	}
}

// Give it MySQL 5.7 to see the warning.
func TestOpenWarnsOfAnOldServerOnly(t *testing.T) {
	t.Parallel()
	db := newZone(t).sql
	version := db.Text("SELECT @@version")
	old := strings.HasPrefix(version, "5.")
	_, warnings := warningsOfOpen(t, db.DSN)
	testkit.Equal(t, "warned of "+version, strings.Contains(warnings, "version "+version+", older than MySQL 8.0 and MariaDB 10.5"), old)
	if db.IsMariaDB() {
		_, warnings = warningsOfOpen(t, testkit.Private(t, "--version=5.7.44"))
		testkit.Equal(t, "warned of MariaDB in disguise", strings.Contains(warnings, "older"), false)
	}
}

func TestTopRanksOnlyWhatIncrAccepts(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	for _, value := range []string{"7", "+7", "-0", "007", "-", "+-7", "7-", "7\n", "\n7", "x\n7", "7\r\n", "7 ", "7\x00", "7\x00x", "\x007", "٧", "7７", "²", "7\u2028"} {
		z.set(alice, "score", value)
		top, err := z.Top(t.Context(), databucket.KindClient, "score", 1)
		must(t, err)
		_, err = z.Incr(t.Context(), alice, "score", 0)
		if ranked := len(top) == 1; ranked != (err == nil) {
			t.Errorf("%q: ranked is %v, and Incr says %v", value, ranked, err)
		}
	}
}
