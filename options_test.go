package databucket_test

import (
	"context"
	"database/sql/driver"
	"sync/atomic"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestCachedOnly(t *testing.T) {
	t.Parallel()
	z, only := newZone(t), databucket.CachedOnly()
	z.set(alice, "k", "v")
	z.load(alice)
	z.costs(0, func() {
		z.want(alice, "k", "v", only)
		z.want(alice, "absent", none, only)
		is(t, errOf2(z.Get(t.Context(), global, "k", only)), databucket.ErrNotCached)
		is(t, errOf2(z.Lookup(t.Context(), bob, "k", only)), databucket.ErrNotCached)
		is(t, errOf2(z.Get(t.Context(), alice, "k", only, databucket.Fresh())), databucket.ErrNotCached)
		is(t, errOf2(z.Get(t.Context(), alice, "", only)), databucket.ErrInvalidKey)
		_, err := z.GetMany(t.Context(), alice, []string{"k", "é"}, only)
		is(t, err, databucket.ErrNotCached)
	})
}

type countingConnector struct {
	driver.Connector
	connections *atomic.Int32
}

func (c countingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	c.connections.Add(1)
	return c.Connector.Connect(ctx)
}

func TestWithConnector(t *testing.T) {
	t.Parallel()
	var connections atomic.Int32
	z := newZone(t, databucket.WithConnector(func(c driver.Connector) driver.Connector { return countingConnector{c, &connections} }))
	z.incr(global, "n", 1, 1)
	testkit.Equal(t, "wrapped", connections.Load() > 0, true)
}
