// Package dbserver runs private, throwaway MariaDB and MySQL servers on
// loopback, and makes scratch databases on any server.
package dbserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// A Server is one running mariadbd or mysqld, with its own temporary folder.
type Server struct {
	// Addr is where it listens.
	Addr string

	install  *install
	dir      string
	password string
	flags    []string
	asNobody bool
	process  *process
	rejoin   func(context.Context) error // after each Restart, if it is not nil
}

// Start starts the program that DATABUCKET_TEST_SERVER names, or else the
// first it finds, with flags after its own.
func Start(ctx context.Context, flags ...string) (*Server, error) {
	return start(ctx, rand.Text(), flags)
}

// StartQuick is Start for a test. The server never waits for the disk, so its
// timings mean nothing, and its data would not outlast the machine.
func StartQuick(ctx context.Context, flags ...string) (*Server, error) {
	return Start(ctx, quick(flags...)...)
}

// quick puts the flags of StartQuick before others, which can override them.
func quick(flags ...string) []string {
	return append([]string{
		"--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=0", "--sync-binlog=0",
		"--loose-innodb-flush-method=nosync", "--loose-debug-no-sync", // loose: not every server has these
		"--performance-schema=OFF", "--max-connections=1000",
		"--innodb-file-per-table=0", // which halves the cost of a scratch database
	}, flags...)
}

func start(ctx context.Context, password string, flags []string) (*Server, error) {
	in, err := findInstall(ctx)
	if err != nil {
		return nil, err
	}
	s := &Server{install: in, password: password, flags: flags}
	err = s.initialize(ctx)
	// Another program can take a free port before the server does.
	for attempt := 1; err == nil; attempt++ {
		if s.Addr, err = FreeAddr(); err == nil {
			err = s.Restart(ctx)
		}
		if err == nil {
			return s, nil
		}
		if attempt < 3 && strings.Contains(err.Error(), "Address already in use") {
			err = nil
		}
	}
	return nil, errors.Join(err, s.Stop())
}

// DSN names the server and no database.
func (s *Server) DSN() string { return "databucket:" + s.password + "@tcp(" + s.Addr + ")/" }

// PID is the server's process id.
func (s *Server) PID() int { return s.process.cmd.Process.Pid }

// Kill is kill -9. The files stay, for Restart.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.kill()
		s.process = nil
	}
}

// Stop kills the server and removes its files.
func (s *Server) Stop() error {
	s.Kill()
	forgetSpares(s.DSN())
	return os.RemoveAll(s.dir)
}

// Restart starts the server on its files and address, and waits until it answers.
func (s *Server) Restart(ctx context.Context) error {
	err := s.run(ctx)
	if err == nil && s.rejoin != nil {
		if err = s.rejoin(ctx); err != nil {
			s.Kill()
		}
	}
	return err
}

// Exec runs statements on one connection.
func (s *Server) Exec(ctx context.Context, statements ...string) error {
	db, err := sql.Open("mysql", s.DSN())
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) run(ctx context.Context, more ...string) error {
	_, port, _ := strings.Cut(s.Addr, ":")
	args := append(s.baseFlags(), "--bind-address=127.0.0.1", "--port="+port, "--skip-name-resolve",
		"--socket="+s.path("sock"), "--pid-file="+s.path("pid"), "--log-error="+s.path("log"),
		"--init-file="+s.path("init.sql"), "--max-connections=500", "--innodb-buffer-pool-size=256M")
	if !s.install.mariadb {
		args = append(args, "--loose-mysqlx=OFF", "--skip-log-bin") // loose: MySQL 5.7 has no such option
	}
	var err error
	if s.process, err = startProcess(s.command(s.install.binary, append(append(args, s.flags...), more...)...), s.dir); err != nil {
		return err
	}
	// A Galera node answers pings before it will read a table.
	if err := s.await(ctx, "SELECT COUNT(*) >= 0 FROM mysql.db"); err != nil {
		s.Kill()
		log, _ := os.ReadFile(s.path("log"))
		return fmt.Errorf("starting %s: %w; its log ends:\n%s", s.install.binary, err, log[max(0, len(log)-3000):])
	}
	return nil
}

// await repeats a query until it says true.
func (s *Server) await(ctx context.Context, query string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	db, err := sql.Open("mysql", s.DSN()+"?readTimeout=5s")
	if err != nil {
		return err
	}
	defer db.Close()
	for {
		var ready bool
		err := db.QueryRowContext(ctx, query).Scan(&ready)
		if ready {
			return nil
		}
		select {
		case <-s.process.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *Server) initialize(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp("", "databucket-"); err != nil {
		return err
	}
	if s.asNobody {
		if err := os.Chown(s.dir, nobody, nobody); err != nil {
			return err
		}
	}
	// Any local user can reach loopback, so the account has a password. The
	// folder is closed to them.
	grant := "SET sql_log_bin = 0;\nCREATE USER IF NOT EXISTS 'databucket'@'127.0.0.1' IDENTIFIED BY '" + s.password + "';\n" +
		"GRANT ALL ON *.* TO 'databucket'@'127.0.0.1' WITH GRANT OPTION;\n"
	if err := os.WriteFile(s.path("init.sql"), []byte(grant), 0o644); err != nil {
		return err
	}
	if copied, err := s.copyTemplate(); copied || err != nil {
		return err
	}
	cmd := s.command(s.install.binary, append(s.baseFlags(), "--initialize")...)
	if s.install.mariadb {
		cmd = s.command(filepath.Join(s.install.base, "bin", "mariadb-install-db"),
			"--no-defaults", "--basedir="+s.install.base, "--datadir="+s.path("data"), "--tmpdir="+s.dir,
			"--skip-test-db", "--skip-name-resolve", "--force")
	}
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	p, err := startProcess(cmd, s.dir)
	if err != nil {
		return err
	}
	select {
	case <-p.exited:
	case <-ctx.Done():
	}
	p.kill()
	if !cmd.ProcessState.Success() {
		return errors.Join(ctx.Err(), fmt.Errorf("%s: %s:\n%s", cmd.Path, cmd.ProcessState, &out))
	}
	return nil
}

func (s *Server) baseFlags() []string {
	flags := []string{"--no-defaults", "--basedir=" + s.install.base, "--datadir=" + s.path("data"), "--tmpdir=" + s.dir}
	if os.Geteuid() == 0 && !s.asNobody {
		flags = append(flags, "--user=root")
	}
	return flags
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...) //nolint:noctx // it outlives the call, and process.kill ends it
	cmd.Env, cmd.Dir = s.install.env, s.dir
	detach(cmd, s.asNobody)
	return cmd
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr() (string, error) {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}
