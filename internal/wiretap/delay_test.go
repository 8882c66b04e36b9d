package wiretap_test

import (
	"io"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// ends returns the two ends of a connection through a Delay.
func ends(t *testing.T, roundTrip time.Duration) (delay *wiretap.Delay, client, server net.Conn) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer func() { testkit.Must(t, listener.Close()) }()
	delay, err = wiretap.NewDelay("tcp("+listener.Addr().String()+")/", roundTrip)
	testkit.Must(t, err)
	client, err = new(net.Dialer).DialContext(t.Context(), "tcp", delay.Addr)
	testkit.Must(t, err)
	testkit.Must(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(testkit.Patience)))
	server, err = listener.Accept()
	testkit.Must(t, err)
	for _, end := range []net.Conn{client, server} {
		testkit.Must(t, end.SetDeadline(time.Now().Add(testkit.Patience)))
		t.Cleanup(func() { _ = end.Close() })
	}
	t.Cleanup(func() { _ = delay.Close() })
	return delay, client, server
}

func pass(t *testing.T, from, to net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(from, text)
	testkit.Must(t, err)
	got := make([]byte, len(text))
	_, err = io.ReadFull(to, got)
	testkit.Must(t, err)
	testkit.Equal(t, "what arrived", string(got), text)
}

func TestARoundTripTakesAtLeastWhatWasSet(t *testing.T) {
	t.Parallel()
	delay, client, server := ends(t, 0)
	delay.SetRoundTrip(50 * time.Millisecond)
	began := time.Now()
	pass(t, client, server, "ping")
	pass(t, server, client, "pong")
	testkit.Equal(t, "it took 50 ms", time.Since(began) >= 50*time.Millisecond, true)
}

// One after another, these 200 buffers would take longer than the connection's deadline.
func TestBytesTravelTogetherAndArriveBeforeTheHangUp(t *testing.T) {
	t.Parallel()
	_, client, server := ends(t, time.Second)
	const size = 200 * 32 << 10
	_, err := client.Write(make([]byte, size))
	testkit.Must(t, err)
	testkit.Must(t, client.Close())
	n, err := io.Copy(io.Discard, server)
	testkit.Must(t, err)
	testkit.Equal(t, "bytes", n, size)
}

func TestCloseDoesNotWaitForBytesOnTheirWay(t *testing.T) {
	t.Parallel()
	delay, client, server := ends(t, time.Hour)
	_, err := io.WriteString(client, "late")
	testkit.Must(t, err)
	closed := make(chan error, 1)
	go func() { closed <- delay.Close() }()
	testkit.Must(t, testkit.Receive(t, "Close", closed))
	got, err := io.ReadAll(server)
	testkit.Must(t, err)
	testkit.Equal(t, "what arrived", string(got), "")
}
