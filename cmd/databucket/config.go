package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"
	"github.com/tailscale/hujson"

	"github.com/databucket/databucket/internal/bucketfile"
)

// readConfig returns the DSNs to try for an eqemu_config.json. Its errors never
// quote the file, which holds passwords.
func readConfig(path, tlsMode string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	defer file.Close() //nolint:errcheck // it was only read
	data, err := io.ReadAll(io.LimitReader(bucketfile.DecodeText(file), bucketfile.MaxLine+1))
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	dsns, err := parseConfig(data, tlsMode)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return dsns, nil
}

var place = regexp.MustCompile(`line \d+, column \d+`)

func parseConfig(data []byte, tlsMode string) ([]string, error) {
	if len(data) > bucketfile.MaxLine {
		return nil, errors.New("it is over 1 MB, so it is no eqemu_config.json")
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty")
	}
	var config struct {
		Server struct{ Database map[string]json.RawMessage }
	}
	// EQEmu's parser takes comments, and stops at the closing brace.
	value, err := hujson.Parse(append(data, '\n'))
	if _, isObject := value.Value.(*hujson.Object); err != nil && (!isObject || value.EndOffset == 0) {
		return nil, fmt.Errorf("it is not valid JSON in UTF-8, at %s", place.FindString(err.Error()))
	}
	value.Minimize()
	err = json.Unmarshal(value.Pack(), &config)
	if err != nil || config.Server.Database == nil {
		return nil, errors.New("it has no server.database object")
	}
	field := func(name, otherwise string) string {
		raw := config.Server.Database[name]
		if bucketfile.IsMissing(raw) {
			return otherwise
		}
		text, textErr := bucketfile.TextOf(raw)
		if textErr != nil || !utf8.Valid(raw) {
			err = fmt.Errorf("server.database.%s must be a string or a number, in UTF-8", name)
		}
		return text
	}
	cfg := mysql.NewConfig()
	host, port := strings.TrimSpace(field("host", "")), cmp.Or(strings.TrimSpace(field("port", "")), "3306")
	cfg.Net, cfg.Addr = "tcp", net.JoinHostPort(cmp.Or(strings.Trim(host, "[]"), "localhost"), port)
	cfg.User, cfg.Passwd, cfg.DBName = field("username", "eq"), field("password", "eq"), field("db", "eq")
	switch n, portErr := strconv.ParseUint(port, 10, 16); {
	case err != nil:
		return nil, err
	case cfg.User == "" || cfg.DBName == "":
		return nil, errors.New("server.database has an empty username or db")
	case portErr != nil || n == 0:
		return nil, errors.New("server.database.port must be a whole number from 1 to 65535")
	case strings.Contains(cfg.User, ":"):
		return nil, errors.New("server.database.username has a colon, which a DSN cannot hold")
	}
	cfg.TLSConfig = tlsMode
	dsns := []string{cfg.FormatDSN()}
	if tlsMode != "preferred" && tlsMode != "false" { // a certificate names a host, and a socket has none
		return dsns, nil
	}
	// To EQEmu's client library, localhost and no host mean the Unix socket. A
	// file that says localhost may be for a server that has only its port.
	cfg.Net, cfg.Addr, cfg.TLSConfig = "unix", findSocket(), ""
	switch {
	case cfg.Addr != "" && host == "":
		return []string{cfg.FormatDSN()}, nil
	case cfg.Addr != "" && host == "localhost":
		return append(dsns, cfg.FormatDSN()), nil
	}
	return dsns, nil
}

func findSocket() string {
	for _, path := range []string{os.Getenv("MYSQL_UNIX_PORT"), "/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock", "/tmp/mysql.sock"} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}
