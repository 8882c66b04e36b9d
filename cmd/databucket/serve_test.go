package main

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

// serve starts the page on a free port, and returns its address. At the end of
// the test, Ctrl-C must stop it with status 0.
func (o operator) serve(args ...string) string {
	o.t.Helper()
	cmd := o.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	pipe, err := cmd.StderrPipe()
	testkit.Must(o.t, err)
	testkit.Must(o.t, cmd.Start())
	messages := bufio.NewReader(pipe)
	o.t.Cleanup(func() {
		rest, _ := io.ReadAll(messages)
		_ = cmd.Wait() // which reports the Ctrl-C
		testkit.Equal(o.t, "the status after "+string(rest), cmd.ProcessState.ExitCode(), 0)
	})
	line, _ := messages.ReadString('\n')
	_, address, ok := strings.Cut(strings.TrimSpace(line), ", as ")
	if !ok {
		o.t.Fatalf("serve said %q", line)
	}
	return address
}

func fetch(t *testing.T, client *http.Client, method, address string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, strings.TrimSpace(address), nil)
	testkit.Must(t, err)
	response, err := client.Do(request)
	testkit.Must(t, err)
	body, err := io.ReadAll(response.Body)
	testkit.Must(t, err)
	testkit.Must(t, response.Body.Close())
	return response.StatusCode, string(body)
}

// certificate returns the files of httptest's certificate for loopback, and a transport that trusts it.
func (o operator) certificate() (trusting http.RoundTripper, cert, key string) {
	model := httptest.NewTLSServer(http.NotFoundHandler())
	o.t.Cleanup(model.Close)
	secret, err := x509.MarshalPKCS8PrivateKey(model.TLS.Certificates[0].PrivateKey)
	testkit.Must(o.t, err)
	file := func(kind string, content []byte) string {
		return o.file(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})))
	}
	return model.Client().Transport, file("CERTIFICATE", model.Certificate().Raw), file("PRIVATE KEY", secret)
}

func TestServeLetsInTheStaffUntilTheyAreRemoved(t *testing.T) {
	t.Parallel()
	trusting, cert, key := operator{t: t}.certificate()
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			o := newOperator(t)
			var flags []string
			if scheme == "https" {
				flags = []string{"--tls-cert", cert, "--tls-key", key}
			}
			address := o.serve(flags...)
			testkit.Contains(t, address, scheme+"://127.0.0.1:")
			jar, err := cookiejar.New(nil)
			testkit.Must(t, err)
			client := &http.Client{Transport: trusting, Jar: jar}
			status, _ := fetch(t, client, "GET", address)
			testkit.Equal(t, "a stranger's status", status, http.StatusUnauthorized)

			link, _ := o.run(0, "staff", "add", "Aria", "--role", "repairer", "--url", address)
			_, page := fetch(t, client, "POST", link)
			testkit.Contains(t, page, "Aria", "repairer", "Find a player")
			o.prints("removed Aria\n", "staff", "remove", "Aria")
			status, _ = fetch(t, client, "GET", address)
			testkit.Equal(t, "a removed member's status", status, http.StatusUnauthorized)
		})
	}
}

func TestStaffCommands(t *testing.T) {
	o := newOperator(t)
	o.prints("", "staff", "list")
	link, note := o.run(0, "staff", "add", "Aria", "--role", "Admin")
	testkit.Contains(t, link, "http://127.0.0.1:8080/signin/")
	testkit.Contains(t, note, "works once", "--url")
	t.Setenv("DATABUCKET_URL", "https://example.org/gm/")
	link, _ = o.run(0, "staff", "link", "Aria", "--json")
	testkit.Contains(t, link, `"link":"https://example.org/gm/signin/`)
	list, _ := o.run(0, "staff", "list")
	if !regexp.MustCompile(`^NAME +ROLE +ADDED +SIGNED IN\nAria +admin +20.* UTC +never\n$`).MatchString(list) {
		t.Errorf("staff list:\n%s", list)
	}
	for want, args := range map[string][]string{
		"viewer, repairer or admin": {"staff", "add", "Bo"},
		"already":                   {"staff", "add", "aria", "--role", "viewer"},
		"--url: want":               {"staff", "add", "Bo", "--role", "viewer", "--url", "gm.example.org"},
		`"Bo": nobody`:              {"staff", "remove", "Bo"},
		`"Cy": nobody`:              {"staff", "link", "Cy"},
		`unknown command "ad"`:      {"staff", "ad", "Bo"},
		"--listen: want":            {"serve", "--listen", "8080"},
		"tls-key":                   {"serve", "--tls-cert", "cert.pem"},
		"missing.pem":               {"serve", "--tls-cert", "missing.pem", "--tls-key", "missing.pem"},
	} {
		testkit.Contains(t, o.refuses(args...), want)
	}
	testkit.Equal(t, "the staff", o.Text("SELECT name FROM databucket_staff"), "Aria")
}
