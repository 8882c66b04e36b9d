package wiretap

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
)

// A Delay is a proxy on loopback that makes a server seem far away. Bytes take
// half of the round trip each way, however many others are on their way already.
type Delay struct {
	// DSN is the original one, through the proxy.
	DSN string
	// Addr is where the proxy listens.
	Addr string

	network, server string
	listener        net.Listener
	roundTrip       atomic.Int64
	stop            context.CancelFunc
	running         sync.WaitGroup
}

// NewDelay starts a proxy to the server that dsn names. The caller must close it.
func NewDelay(dsn string, roundTrip time.Duration) (*Delay, error) {
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, errors.New("wiretap: invalid DSN") // the driver's complaint can quote a password
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	d := &Delay{Addr: listener.Addr().String(), network: cfg.Net, server: cfg.Addr, listener: listener, stop: stop}
	cfg.Net, cfg.Addr = "tcp", d.Addr
	d.DSN = cfg.FormatDSN()
	d.SetRoundTrip(roundTrip)
	d.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			d.running.Go(func() { d.serve(ctx, client) })
		}
	})
	return d, nil
}

// SetRoundTrip applies to the bytes that are sent from now on, on every connection.
func (d *Delay) SetRoundTrip(roundTrip time.Duration) { d.roundTrip.Store(int64(roundTrip)) }

// Close cuts every connection, and waits for the proxy to end.
func (d *Delay) Close() error {
	d.stop()
	err := d.listener.Close()
	d.running.Wait()
	return err
}

func (d *Delay) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, d.network, d.server)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()
	var both sync.WaitGroup
	both.Go(func() { d.carry(ctx, client, server) })
	both.Go(func() { d.carry(ctx, server, client) })
	both.Wait()
}

// A parcel is bytes on their way.
type parcel struct {
	bytes []byte
	due   time.Time
}

// carry delivers all that from sends, and then passes on its hanging up.
func (d *Delay) carry(ctx context.Context, from, to net.Conn) {
	underWay := make(chan parcel, 256)
	d.running.Go(func() {
		defer close(underWay)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			underWay <- parcel{slices.Clone(buffer[:n]), time.Now().Add(time.Duration(d.roundTrip.Load()) / 2)}
			if err != nil {
				return
			}
		}
	})
	defer to.Close()
	for p := range underWay {
		select {
		case <-time.After(time.Until(p.due)):
			_, _ = to.Write(p.bytes) // if it has gone, the other direction ends this one
		case <-ctx.Done():
		}
	}
}
