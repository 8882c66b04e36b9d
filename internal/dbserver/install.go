package dbserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// An install is a server program and the files around it.
type install struct {
	binary  string
	base    string // the folder above bin and share
	mariadb bool
	env     []string
}

// cacheDir is where scripts/get-server puts what it fetches.
func cacheDir() string {
	if dir := os.Getenv("DATABUCKET_CACHE"); dir != "" {
		return dir
	}
	if os.Geteuid() == 0 {
		return "/var/cache/databucket"
	}
	if dir := os.Getenv("XDG_CACHE_HOME"); dir != "" {
		return filepath.Join(dir, "databucket")
	}
	return filepath.Join(os.Getenv("HOME"), ".cache", "databucket")
}

// Installed reports whether Start has a program to start.
func Installed(ctx context.Context) bool {
	_, err := findInstall(ctx)
	return err == nil
}

func findInstall(ctx context.Context) (*install, error) {
	if binary := os.Getenv("DATABUCKET_TEST_SERVER"); binary != "" {
		return describe(ctx, binary)
	}
	for _, candidate := range []string{
		"mariadbd", "/usr/sbin/mariadbd", "/usr/local/sbin/mariadbd", "/usr/libexec/mariadbd",
		filepath.Join(cacheDir(), "mariadb/usr/sbin/mariadbd"),
		"mysqld", "/usr/sbin/mysqld", "/usr/local/sbin/mysqld", "/usr/libexec/mysqld",
		filepath.Join(cacheDir(), "mysql/bin/mysqld"),
	} {
		if _, err := exec.LookPath(candidate); err == nil {
			return describe(ctx, candidate)
		}
	}
	return nil, errors.New("found no mariadbd or mysqld: install MariaDB or MySQL, or set DATABUCKET_TEST_SERVER " +
		"to the program or DATABUCKET_TEST_DSN to a running server")
}

func describe(ctx context.Context, binary string) (*install, error) {
	binary, err := exec.LookPath(binary)
	if err == nil {
		binary, err = filepath.EvalSymlinks(binary)
	}
	if err == nil {
		binary, err = filepath.Abs(binary)
	}
	if err != nil {
		return nil, err
	}
	in := &install{binary: binary, base: filepath.Dir(filepath.Dir(binary)), env: os.Environ()}
	if in.base != "/usr" {
		// Unpacked packages keep their libraries and helpers beside the server.
		libs, _ := filepath.Glob(filepath.Join(in.base, "lib", "*-linux-gnu*"))
		rootLibs, _ := filepath.Glob(filepath.Join(in.base, "..", "lib", "*-linux-gnu*"))
		libs = append(libs, rootLibs...)
		if len(libs) > 0 {
			in.env = append(in.env, "LD_LIBRARY_PATH="+strings.Join(libs, ":"))
		}
		in.env = append(in.env, "PATH="+filepath.Join(in.base, "bin")+":"+os.Getenv("PATH")+":/usr/sbin")
	}
	version := exec.CommandContext(ctx, binary, "--no-defaults", "--version")
	version.Env = in.env
	out, err := version.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s --version: %w: %s", binary, err, out)
	}
	in.mariadb = strings.Contains(string(out), "MariaDB")
	return in, nil
}
