package dbserver

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// Client returns a command that runs one of MariaDB's programs, mariadb or
// mariadb-dump, on the database that dsn names. They work with MySQL too.
func Client(ctx context.Context, program, dsn string, args ...string) (*exec.Cmd, error) {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	flags := []string{"--no-defaults"}
	path, err := exec.LookPath(program)
	if err != nil {
		usr := filepath.Join(cacheDir(), "mariadb", "usr")
		if path, err = exec.LookPath(filepath.Join(usr, "bin", program)); err != nil {
			return nil, err
		}
		// MySQL's accounts need a plugin, which is not where the program expects it.
		dirs, _ := filepath.Glob(filepath.Join(usr, "lib", "*", "libmariadb3", "plugin")) // without it, only MySQL fails
		for _, dir := range dirs {
			flags = append(flags, "--plugin-dir="+dir)
		}
	}
	host, port, _ := strings.Cut(config.Addr, ":")
	flags = append(flags, "--host="+host, "--port="+port, "--user="+config.User, config.DBName)
	cmd := exec.CommandContext(ctx, path, append(flags, args...)...)
	cmd.Env = append(os.Environ(), "MYSQL_PWD="+config.Passwd)
	return cmd, nil
}
