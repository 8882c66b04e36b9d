package buckettest_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

func TestTouchesOnlyItsOwnDatabase(t *testing.T) {
	precious := testkit.Connect(t, testkit.Private(t))
	precious.Do("INSERT INTO data_buckets (`key`, value) VALUES ('k', 'precious')")
	before := precious.Text("SHOW DATABASES")
	t.Run("a test", func(t *testing.T) {
		t.Setenv("DATABUCKET_TEST_DSN", precious.DSN)
		for range 2 {
			won, err := buckettest.New(t).SetIfAbsent(t.Context(), databucket.Global(), "k", "mine")
			testkit.Must(t, err)
			testkit.Equal(t, "the table was empty", won, true)
		}
		testkit.Equal(t, "databases made on that server", strings.Count(precious.Text("SHOW DATABASES"), "\n")-strings.Count(before, "\n"), 2)
	})
	testkit.Equal(t, "databases", precious.Text("SHOW DATABASES"), before)
	testkit.Equal(t, "rows", precious.Text("SELECT value FROM data_buckets"), "precious")
}

func TestLeavesNoServerBehind(t *testing.T) {
	const child = "DATABUCKET_TEST_CHILD"
	if os.Getenv(child) != "" {
		cfg, err := mysql.ParseDSN(buckettest.DSN(t))
		testkit.Must(t, err)
		fmt.Println(cfg.Addr)
		_, err = io.Copy(io.Discard, os.Stdin)
		testkit.Must(t, err)
		return
	}
	testkit.NeedProgram(t)
	for _, ending := range []string{"returns", "is killed"} {
		t.Run(ending, func(t *testing.T) {
			dir, err := os.MkdirTemp("", "") //nolint:usetesting // t.TempDir is too long for a socket's path
			testkit.Must(t, err)
			defer os.RemoveAll(dir)
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestLeavesNoServerBehind$")
			cmd.Env = append(os.Environ(), child+"=1", "DATABUCKET_TEST_DSN=", "TMPDIR="+dir)
			stdin, inErr := cmd.StdinPipe()
			stdout, outErr := cmd.StdoutPipe()
			testkit.Must(t, errors.Join(inErr, outErr, cmd.Start()))
			addr, err := bufio.NewReader(stdout).ReadString('\n')
			testkit.Must(t, err)
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimSpace(addr))
			testkit.Must(t, err)
			defer conn.Close()

			if ending == "returns" {
				testkit.Must(t, errors.Join(stdin.Close(), cmd.Wait()))
				left, err := os.ReadDir(dir)
				testkit.Must(t, err)
				testkit.Equal(t, "files left", len(left), 0)
			} else {
				testkit.Must(t, cmd.Process.Kill())
				testkit.Fails(t, cmd.Wait(), "killed")
			}
			_, _ = io.Copy(io.Discard, conn) // ends when the server dies, or else gives up on us
			if again, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimSpace(addr)); err == nil {
				defer again.Close()
				if _, err := again.Read(make([]byte, 1)); err == nil {
					t.Error("the server still greets clients")
				}
			}
		})
	}
}
