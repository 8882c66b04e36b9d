// Package wiretap lets a test watch, hold and cut the statements between the
// driver and a real server, so that it can force an ordering without sleeping.
package wiretap

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// A Tap sees every command on the connections made through its DSN.
type Tap struct {
	// DSN is the original one, through the tap.
	DSN string

	mu    sync.Mutex
	sent  []string
	traps []*Trap
	down  bool
	addr  string // where new connections go
}

// New taps dsn until the test ends.
func New(tb testing.TB, dsn string) *Tap {
	tb.Helper()
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil {
		tb.Fatal(err)
	}
	tap, network := &Tap{addr: cfg.Addr}, cfg.Net
	cfg.Net = "tap" + rand.Text()
	mysql.RegisterDialContext(cfg.Net, func(ctx context.Context, _ string) (net.Conn, error) {
		if tap.isDown() {
			return nil, errors.New("wiretap: connection refused")
		}
		tap.mu.Lock()
		addr := tap.addr
		tap.mu.Unlock()
		c, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &conn{Conn: c, tap: tap, closed: make(chan struct{})}, err
	})
	tb.Cleanup(func() { mysql.DeregisterDialContext(cfg.Net) })
	tap.DSN = cfg.FormatDSN()
	return tap
}

// Sent returns the commands so far, one for each round trip, except those that
// set up a new connection.
func (t *Tap) Sent() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.sent)
}

// SetDown makes the server unreachable, or reachable again.
func (t *Tap) SetDown(down bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.down = down
}

// Redirect sends new connections to another server, as a moved address does.
func (t *Tap) Redirect(addr string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.addr = addr
}

func (t *Tap) isDown() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.down
}

// A Trap catches one statement.
type Trap struct {
	text     string
	skip     int
	onReply  bool
	caught   chan struct{}
	released chan struct{}
	cut      bool
}

// HoldRequest holds the next statement that contains text, before the server sees it.
func (t *Tap) HoldRequest(text string) *Trap { return t.add(&Trap{text: text}) }

// HoldReply lets the server run the next statement that contains text, and holds its reply.
func (t *Tap) HoldReply(text string) *Trap { return t.add(&Trap{text: text, onReply: true}) }

// LoseReply lets the server run a statement that contains text, the next after
// skip of them, and then cuts the connection.
func (t *Tap) LoseReply(text string, skip int) *Trap {
	trap := &Trap{text: text, skip: skip, onReply: true, cut: true}
	return t.add(trap)
}

func (t *Tap) add(trap *Trap) *Trap {
	trap.caught, trap.released = make(chan struct{}), make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.traps = append(t.traps, trap)
	return trap
}

// Caught is closed once the trap has its statement or reply.
func (t *Trap) Caught() <-chan struct{} { return t.caught }

// Release lets it go on.
func (t *Trap) Release() { close(t.released) }

// record returns the trap that a command springs, if any.
func (t *Tap) record(command string) *Trap {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sent = append(t.sent, command)
	for i, trap := range t.traps {
		if strings.Contains(command, trap.text) {
			trap.skip--
			if trap.skip < 0 {
				t.traps = slices.Delete(t.traps, i, i+1)
				return trap
			}
		}
	}
	return nil
}

type conn struct {
	net.Conn
	tap     *Tap
	onReply *Trap
	once    sync.Once
	closed  chan struct{}
}

// The protocol's commands that get a reply.
const comQuery, comPrepare, comExecute = 0x03, 0x16, 0x17

// setsUp reports whether a statement only prepares a new connection.
func setsUp(statement string) bool {
	return strings.HasPrefix(statement, "SET ") || strings.HasPrefix(statement, "/* new session */")
}

func (c *conn) Write(p []byte) (int, error) {
	if c.tap.isDown() {
		return 0, net.ErrClosed
	}
	// A packet is three bytes of length, a sequence number and its payload.
	if len(p) > 4 && p[3] == 0 && slices.Contains([]byte{comQuery, comPrepare, comExecute}, p[4]) && !setsUp(string(p[5:])) {
		if trap := c.tap.record(string(p[5:])); trap != nil && trap.onReply {
			c.onReply = trap
		} else if trap != nil && !c.hold(trap) {
			return 0, net.ErrClosed
		}
	}
	return c.Conn.Write(p)
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if trap := c.onReply; trap != nil && err == nil {
		c.onReply = nil
		if !c.hold(trap) {
			return 0, io.ErrUnexpectedEOF
		}
	}
	return n, err
}

// hold reports whether the connection is to carry on.
func (c *conn) hold(trap *Trap) bool {
	close(trap.caught)
	if trap.cut {
		return false
	}
	select {
	case <-trap.released:
		return true
	case <-c.closed:
		return false
	}
}

func (c *conn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
