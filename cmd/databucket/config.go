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
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"
)

// readConfig returns the DSN of an eqemu_config.json. Its errors never quote
// the file, which holds passwords.
func readConfig(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("--config: %w", err)
	}
	defer file.Close() //nolint:errcheck // it was only read
	data, err := io.ReadAll(io.LimitReader(decodeText(file), maxLine+1))
	if err != nil {
		return "", fmt.Errorf("--config: %w", err)
	}
	dsn, err := parseConfig(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return dsn, nil
}

func parseConfig(data []byte) (string, error) {
	if len(data) > maxLine {
		return "", errors.New("it is over 1 MB, so it is no eqemu_config.json")
	}
	var config struct {
		Server struct{ Database map[string]json.RawMessage }
	}
	err := json.Unmarshal(data, &config)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return "", fmt.Errorf("line %d is not valid JSON, which has no comments or trailing commas", 1+bytes.Count(data[:max(0, syntax.Offset-1)], []byte("\n")))
	}
	if err != nil || config.Server.Database == nil {
		return "", errors.New("it has no server.database object")
	}
	field := func(name string) string {
		raw := config.Server.Database[name]
		if isMissing(raw) {
			return ""
		}
		text, textErr := textOf(raw)
		if textErr != nil || !utf8.Valid(raw) {
			err = fmt.Errorf("server.database.%s must be a string or a number, in UTF-8", name)
		}
		return text
	}
	cfg := mysql.NewConfig()
	host, port := strings.TrimSpace(field("host")), cmp.Or(strings.TrimSpace(field("port")), "3306")
	cfg.Net, cfg.Addr = "tcp", net.JoinHostPort(strings.Trim(host, "[]"), port)
	cfg.User, cfg.Passwd, cfg.DBName = field("username"), field("password"), field("db")
	switch n, portErr := strconv.ParseUint(port, 10, 16); {
	case err != nil:
		return "", err
	case host == "" || cfg.User == "" || cfg.DBName == "":
		return "", errors.New("server.database needs a host, a username and a db")
	case portErr != nil || n == 0:
		return "", errors.New("server.database.port must be a whole number from 1 to 65535")
	case strings.Contains(cfg.User, ":"):
		return "", errors.New("server.database.username has a colon, which a DSN cannot hold")
	}
	return cfg.FormatDSN(), nil
}
