package multistate

import (
	"context"
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
)

type receipt struct {
	scope databucket.Scope
	key   string
}

func (c bucketCall) once() (lua.LValue, error) {
	fn := c.L.CheckFunction(c.next)
	expiry := c.expiry(c.next + 1)
	if c.tx != nil {
		return c.innerOnce(fn, expiry)
	}
	ran, err := c.outermost(func(ctx context.Context, body func(*databucket.Tx) error) (bool, error) {
		return c.engine.store.Once(ctx, c.scope, c.key, body, c.writeOptions(expiry)...)
	}, func() error { return c.runForReceipt(fn) })
	return lua.LBool(ran), err
}

func (c bucketCall) innerOnce(fn *lua.LFunction, expiry databucket.Expiry) (lua.LValue, error) {
	if err := checkClaim(c.key, expiry); err != nil {
		return nil, err
	}
	if err := c.checkReceipt(); err != nil {
		return nil, err
	}
	running := slices.Contains(c.tx.receipts, receipt{c.scope, c.key})
	if _, exists, err := c.read(c.key); err != nil || exists || running {
		return lua.LFalse, err
	}
	err := c.runForReceipt(fn)
	if err == nil {
		err = c.checkReceipt() // fn may have written the row
	}
	if err == nil {
		err = c.write(c.key, "1", expiry)
	}
	if err != nil {
		c.tx.failInner(err) // a reward must not commit without its receipt
	}
	return lua.LTrue, err
}

// runForReceipt fails if fn writes the receipt, whose value would be lost. So it
// also stops an inner once that spells the same receipt in another way, which only
// the table's rules can tell.
func (c bucketCall) runForReceipt(fn *lua.LFunction) error {
	t := c.tx
	t.receipts = append(t.receipts, receipt{c.scope, c.key})
	_, err := c.protect(c.L, fn)
	t.receipts = t.receipts[:len(t.receipts)-1]
	if err != nil {
		return err
	}
	if _, written, err := c.read(c.key); err != nil || !written {
		return err
	}
	return fmt.Errorf("once %q: nothing was committed, because its function wrote that receipt; use another key for the value", c.key)
}

// checkReceipt refuses in a transaction what Store.Once does: a row in which the
// receipt would be mistaken for something else, or would not last.
func (c bucketCall) checkReceipt() error {
	name, path := core.SplitKey(c.key, false)
	stored, live, err := c.lookup(name)
	if err != nil || !live {
		return err
	}
	similar, err := c.withPrefix(name) // only a listing has the stored spelling
	switch content := core.NewDraft(core.Stored(stored.Value, 0), 0); {
	case err != nil:
		return err
	case !slices.ContainsFunc(similar, func(b databucket.Bucket) bool { return b.Key == name }):
		return fmt.Errorf("once %q: %w: the table takes it for a stored key with another spelling; use receipts that differ in more than case and accents", c.key, databucket.ErrInvalidKey)
	case content.HasMembers(path):
		return fmt.Errorf("once %q: %w: it is a JSON object and no receipt; choose another key", c.key, databucket.ErrInvalidKey)
	case path != "" && !stored.Expires.IsZero():
		return fmt.Errorf("once %q: %w: the receipt would go when its row expires; give it a key without a dot", c.key, databucket.ErrInvalidExpiry)
	}
	return nil
}
