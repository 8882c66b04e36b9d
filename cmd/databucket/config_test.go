package main

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/internal/testkit"
)

func TestConnectsByConfig(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints("", "set", "global", "k", "v")
	cfg, err := mysql.ParseDSN(o.DSN)
	testkit.Must(t, err)
	host, port, err := net.SplitHostPort(cfg.Addr)
	testkit.Must(t, err)
	o.DSN = "not a DSN"
	for _, port := range []string{port, `"` + port + `"`} {
		o.prints("v\n", "get", "global", "k", "--config", o.file(fmt.Sprintf(
			"\ufeff{\"server\": {\"world\": {},\r\n\"database\": {\"host\": %q, \"port\": %s, \"username\": %q, \"password\": %q, \"db\": %q}}}\r\n",
			host, port, cfg.User, cfg.Passwd, cfg.DBName)))
	}
}

func TestParseConfig(t *testing.T) {
	parse := func(fields string) ([]string, error) {
		return parseConfig([]byte(`{"server": {"database": {"host": "::1", "username": "eq", "db": "p/q"`+fields+"}}}"), "preferred")
	}
	for raw, want := range map[string]string{`"a@b:/?(c)"`: "a@b:/?(c)", "12345": "12345", "null": "eq", "\"\" /* none */ // yet\n": ""} {
		dsns, err := parse(`, "password": ` + raw)
		testkit.Must(t, err)
		testkit.Equal(t, "logins to try", len(dsns), 1)
		cfg, err := mysql.ParseDSN(dsns[0])
		testkit.Must(t, err)
		testkit.Equal(t, "settings", [...]string{cfg.User, cfg.Passwd, cfg.Addr, cfg.DBName}, [...]string{"eq", want, "[::1]:3306", "p/q"})
	}
	for fields, want := range map[string]string{
		`, "port": 70000`: "port must be", `, "db": ""`: "empty username or db", ",\n\n,": "line 3", `, "password": true`: "password must be",
	} {
		_, err := parse(fields)
		testkit.Fails(t, err, want)
	}
	_, err := parseConfig([]byte(`{"database": {}}`), "false")
	testkit.Fails(t, err, "no server.database")
}

func TestConfigIsReadAsEQEmuReadsIt(t *testing.T) {
	socket := operator{t: t}.file("")
	t.Setenv("MYSQL_UNIX_PORT", socket)
	for fields, want := range map[string]string{
		``: "[eq:eq@unix(SOCKET)/eq]",
		`"host": "localhost", "password": "a//b"`: "[eq:a//b@tcp(localhost:3306)/eq?tls=preferred eq:a//b@unix(SOCKET)/eq]",
		`"host": "db", "username": "me",`:         "[me:eq@tcp(db:3306)/eq?tls=preferred]",
	} {
		dsns, err := parseConfig([]byte("// mine\n{\"server\": /* } */ {\"database\": {"+fields+"}}} and so on } // end"), "preferred")
		testkit.Must(t, err)
		testkit.Equal(t, "DSNs", strings.ReplaceAll(fmt.Sprint(dsns), socket, "SOCKET"), want)
	}
	_, err := parseConfig([]byte(`{"server": {"database": {"db": "peq"}}`), "false")
	testkit.Fails(t, err, "not valid JSON")
}

func TestConfigUsesTLS(t *testing.T) {
	t.Parallel()
	o := operator{t: t}
	_, cert, key := o.certificate()
	o.DB = testkit.Connect(t, testkit.Private(t, "--ssl-cert="+cert, "--ssl-key="+key))
	o.Do("CREATE USER secure@'127.0.0.1' IDENTIFIED BY 'secret' REQUIRE SSL")
	o.Do("GRANT SELECT ON data_buckets TO secure@'127.0.0.1'")
	cfg, err := mysql.ParseDSN(o.DSN)
	testkit.Must(t, err)
	_, port, err := net.SplitHostPort(cfg.Addr)
	testkit.Must(t, err)
	list := []string{"list", "--config", o.file(fmt.Sprintf(`{"server": {"database": {"host": "127.0.0.1", "port": %s, "username": "secure", "password": "secret", "db": %q}}}`, port, cfg.DBName))}
	o.run(0, list...)
	o.run(0, append(list, "--tls", cert)...)
	for mode, want := range map[string]string{"off": "denied", "verify": "unknown authority", key: "no certificate", "true": "want preferred"} {
		testkit.Contains(t, o.refuses(append(list, "--tls", mode)...), want)
	}
}
