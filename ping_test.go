package databucket_test

import (
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestPingSaysWhetherTheTableCanBeRead(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.costs(1, func() { must(t, z.Ping(t.Context())) })
	z.tap.SetDown(true)
	testkit.Fails(t, z.Ping(t.Context()), "ping")
	z.tap.SetDown(false)
	must(t, z.Ping(t.Context()))
	z.sql.Do("DROP TABLE data_buckets")
	is(t, z.Ping(t.Context()), databucket.ErrSchema)
	must(t, z.Close())
	is(t, z.Ping(t.Context()), databucket.ErrClosed)
}
