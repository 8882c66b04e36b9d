// Package buckettest gives tests a store: [NewMock] needs no server, and [New]
// uses a real MariaDB or MySQL. See docs/testing.md.
//
// Each New makes a database with a random name, and drops it when the test
// ends; no other database is touched. It is on the server that
// DATABUCKET_TEST_DSN names, as in "user:password@tcp(127.0.0.1:3306)/", or
// else on a private mariadbd or mysqld that runs while any test needs it.
// DATABUCKET_TEST_SERVER chooses that program. With no server, the test fails.
package buckettest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
)

// New returns a store on a fresh, migrated database, and closes it when the
// test ends. Its background refresh is off unless opts turn it on. For a
// second zone, fork it.
func New(tb testing.TB, opts ...databucket.Option) *databucket.Store {
	tb.Helper()
	opts = append([]databucket.Option{databucket.WithRefreshInterval(0)}, opts...)
	store, err := databucket.Open(tb.Context(), DSN(tb), opts...)
	if err != nil {
		tb.Fatalf("buckettest: %v", err)
	}
	cleanup(tb, store.Close)
	return store
}

// DSN returns the DSN of a fresh, migrated database, for a test that opens its
// own stores or sends its own SQL.
func DSN(tb testing.TB) string {
	tb.Helper()
	server, err := shared.hold(tb.Context())
	if err != nil {
		tb.Fatalf("buckettest: %v", err)
	}
	cleanup(tb, shared.release)
	scratch, err := dbserver.NewMigrated(tb.Context(), server)
	if err != nil {
		tb.Fatalf("buckettest: %v", err)
	}
	cleanup(tb, scratch.Drop)
	return scratch.DSN
}

// Run runs a package's tests on one private server, which otherwise starts
// anew for each test that runs alone. Call it from TestMain:
//
//	func TestMain(m *testing.M) { os.Exit(buckettest.Run(m)) }
func Run(m *testing.M) int {
	_, err := shared.hold(context.Background())
	code := 0
	if err == nil {
		removeSpares := dbserver.KeepSpares()
		code = m.Run()
		err = errors.Join(removeSpares(), shared.release())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "buckettest:", err)
		return 1
	}
	return code
}

func cleanup(tb testing.TB, f func() error) {
	tb.Cleanup(func() {
		if err := f(); err != nil {
			tb.Errorf("buckettest: %v", err)
		}
	})
}

// sharedServer is the private server, with a count of those who need it.
type sharedServer struct {
	mu      sync.Mutex
	server  *dbserver.Server
	holders int
}

var shared sharedServer

func (s *sharedServer) hold(ctx context.Context) (dsn string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dsn = os.Getenv("DATABUCKET_TEST_DSN")
	if dsn == "" {
		if s.server == nil {
			if s.server, err = dbserver.StartQuick(ctx); err != nil {
				return "", err
			}
		}
		dsn = s.server.DSN()
	}
	s.holders++
	return dsn, nil
}

func (s *sharedServer) release() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holders--
	if s.holders > 0 || s.server == nil {
		return nil
	}
	server := s.server
	s.server = nil
	return server.Stop()
}
