package browser

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/chromedp"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/web/webtest"
)

// emptyData has history on, the staff's tables, and none of the game's.
func emptyData(t *testing.T) testkit.DB {
	db := testkit.Connect(t, buckettest.DSN(t))
	s := newSite(t, db, db.DSN)
	testkit.Must(t, s.history.Enable(t.Context()))
	s.link(t, "First", staff.Viewer)
	return db
}

func TestTheDocumentedGrantsWithoutTheGamesTables(t *testing.T) {
	db := emptyData(t)
	db.Do("INSERT INTO data_buckets (character_id, bot_id, `key`, value) VALUES (42, 0, 'tokens', '5'), (43, 0, 'tokens', '6'), (0, 7, 'tier', '1'), (0, 0, '42-flag', '1')")
	b := newTab(t, newSite(t, db, webtest.ReadManual(t, "../docs/servers.md").Account(t, db)))
	b.signIn()
	for path, text := range map[string]string{
		"/": "no table of names", "/?q=42": "client:42", "/?q=tok": "tokens", "/player/42": "42-flag", "/scope/bot:7": "tier", "/scope/client:*": "client:43",
		"/key?key=tokens": "2 holders", "/key?key=42-flag": "1 holder", "/span?key=tokens": "2 changes", "/timeline": "42-flag",
		"/timeline?of=player:42": "42-flag", "/operations": "None has been recorded", "/health": "Checks",
		"/activity": "too short", "/key?key={id}-flag": "1 holder", "/key?key={name}-flag": "no such character", "/everyone?do=add&key=tokens": "Amount",
		"/restore?of=player:42": "Moment",
	} {
		b.open(path, text)
	}
	b.open("/edit?of=player:42", "Add a bucket")
	b.fill("new", "title", "value", "the Bold", "reason", "Petition 1")
	b.click(send, "1 bucket will be written")
	b.click("#apply", "1 bucket was written")
	b.click("#operation", "undoing all 1")
	b.fill("reason", "Petition 2")
	b.click("#all", "1 change will be undone")
	b.click("#apply", "1 change was undone")

	b.open("/many", "Paste names")
	b.fill("names", "42 43", "key", "raid", "value", "1", "reason", "Petition 3")
	b.click(send, "2 buckets will be written")
	b.click("#apply", "2 buckets were written")

	b.open("/everyone?do=add&key={id}-flag", "Amount")
	b.fill("amount", "2", "reason", "Petition 5")
	b.click(send, "1 bucket will be written")
	b.click("#apply", "1 bucket was written")
	testkit.Equal(t, "the flag", b.value(0, "42-flag"), "3")

	b.open("/erase?of=player:43", "privacy request")
	b.fill("confirm", "Player 43", "reason", "Petition 4")
	b.click(send, "will be erased")
	b.click("#apply", "were erased")
	testkit.Equal(t, "what is left", db.Text("SELECT GROUP_CONCAT(character_id, ':', `key` ORDER BY id) FROM data_buckets"), "42:tokens,0:tier,0:42-flag,42:raid")
}

// startNginx runs nginx on a listener, with the text of a server block.
func startNginx(t *testing.T, listener net.Listener, block string) {
	program, err := exec.LookPath("nginx")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/nginx")
	}
	testkit.Must(t, err)
	folder := t.TempDir()
	config := "daemon off; pid nginx.pid; error_log stderr; events {}\nhttp { access_log off;\n"
	if os.Geteuid() == 0 { // its worker would otherwise be a user who cannot write to the folder
		config = "user root; " + config
	}
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path " + kind + ";\n"
	}
	config += fmt.Sprintf("server { listen %s;\n%s} }\n", listener.Addr(), block)
	testkit.Must(t, os.WriteFile(filepath.Join(folder, "nginx.conf"), []byte(config), 0o600))

	// nginx inherits the socket, so no other program can take its port, and a request waits for it to start.
	socket, err := listener.(*net.TCPListener).File()
	testkit.Must(t, err)
	nginx := exec.CommandContext(t.Context(), program, "-p", folder, "-c", "nginx.conf", "-e", "stderr")
	nginx.ExtraFiles, nginx.Env, nginx.Stderr = []*os.File{socket}, []string{"NGINX=3;"}, t.Output()
	nginx.Cancel = func() error { return nginx.Process.Signal(syscall.SIGTERM) } // a kill would leave its worker
	testkit.Must(t, errors.Join(nginx.Start(), socket.Close(), listener.Close()))
	t.Cleanup(func() { _ = nginx.Wait() }) // which reports that the test ended it
}

func TestASheetGoesDownAndUpThroughNginx(t *testing.T) {
	db, front := emptyData(t), listen(t)
	s := newSiteAt(t, db, db.DSN, listen(t), "http://"+front.Addr().String()+"/gm")
	startNginx(t, front, strings.NewReplacer("127.0.0.1:8080", s.listen, "location / ", "location /gm/ ").Replace(webtest.ReadManual(t, "../docs/page.md").Block(t, "nginx")))
	// The sheet is over the 1 MB that nginx allows by default.
	db.Do("INSERT INTO data_buckets (character_id, `key`, value) SELECT n + 1, 'motto', CONCAT('Café ', n, ' ', REPEAT('x', 8000)) FROM " + testkit.Numbers(2))

	b, folder := newTab(t, s), t.TempDir()
	b.signIn()
	b.do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder})
		return err
	}))
	b.open("/key?key=motto", "100 holders")
	b.click("#holders header a")
	file := filepath.Join(folder, "buckets.csv")
	var sheet []byte
	testkit.Await(t, "the download", func() bool { // it gets its name when it is whole
		sheet, _ = os.ReadFile(file)
		return len(sheet) > 0
	})
	testkit.Equal(t, "the byte-order mark", string(sheet[:3]), "\uFEFF")
	testkit.Equal(t, "lines", bytes.Count(sheet, []byte("\n")), 101)
	testkit.Must(t, os.WriteFile(file, bytes.Replace(sheet, []byte("Café 41 "), []byte("Thé 41 "), 1), 0o600))

	b.open("/many?how=file", "Download a list")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{file}))
	b.fill("reason", "A new motto")
	b.click(send, "1 bucket will be written")
	b.click("#apply", "1 bucket was written")
	testkit.Equal(t, "the motto", b.value(42, "motto"), "Thé 41 "+strings.Repeat("x", 8000))
}
