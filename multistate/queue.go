package multistate

import (
	"context"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/writequeue"
)

// queueLimit is how many buckets may have writes waiting, in the whole world.
const queueLimit = 100_000

// openStore gives the engine one fork and one queue for all its states. So each sees the
// others' writes at once, and an owner's calls keep their order wherever it goes.
func (e *Engine) openStore() {
	e.store = e.config.Store.Fork()
	e.queue = e.store.NewQueue(databucket.QueueConfig{Limit: queueLimit, Dropped: func(scope databucket.Scope, key string, err error) {
		e.config.Logger.Error("multistate: a queued write was dropped", "scope", scope.String(), "key", key, "error", err)
	}})
	e.backlog = backlog{writequeue.Of(e.store)}
}

// Flush commits all that scripts have queued, and waits through an outage until ctx
// ends. It also fails if a queued write was dropped since the last Flush. The log has each.
func (e *Engine) Flush(ctx context.Context) error {
	return e.do("flush", func() error { return e.queue.Flush(ctx) })
}

// Inside a transaction, each of the queued calls is the direct one.

func (c bucketCall) queueSet() (lua.LValue, error) {
	if c.tx != nil {
		return c.set()
	}
	return nil, c.engine.queue.Set(c.scope, c.key, checkText(c.L, c.next), c.writeOptions(c.expiryOfSet())...)
}

func (c bucketCall) queueIncr() (lua.LValue, error) {
	if c.tx != nil {
		_, err := c.incr()
		return nil, err
	}
	return nil, c.engine.queue.Incr(c.scope, c.key, c.delta(), c.writeOptions(c.expiry(c.next+1))...)
}

func (c bucketCall) queueDelete() (lua.LValue, error) {
	if c.tx != nil {
		_, err := c.remove(c.key)
		return nil, err
	}
	return nil, c.engine.queue.Delete(c.scope, c.key, c.deleteOptions()...)
}
