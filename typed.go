package databucket

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/jsontree"
	"github.com/databucket/databucket/internal/typedtext"
)

// A Key is a bucket's key with the type of its value:
//
//	const Gold databucket.Key[int64] = "gold"
//
// Strings and numbers are stored as their plain text, so that Incr, Lua and C++
// agree. A bool is 1 or 0, and also reads true and false. Anything else is JSON.
// Text that does not parse is [ErrInvalidValue], never a zero value.
//
// A member that was written by its path, such as "profile.Level", is read by the key
// of its parent too.
type Key[T any] string

// Get is [Store.Get].
func (k Key[T]) Get(ctx context.Context, s *Store, scope Scope, opts ...ReadOption) (T, bool, error) {
	text, ok, err := s.Get(ctx, scope, string(k), opts...)
	return k.decode(scope, text, ok, err)
}

// GetTx is [Tx.Get].
func (k Key[T]) GetTx(tx *Tx, scope Scope, opts ...ReadOption) (T, bool, error) {
	text, ok, err := tx.Get(scope, string(k), opts...)
	return k.decode(scope, text, ok, err)
}

// Set is [Store.Set].
func (k Key[T]) Set(ctx context.Context, s *Store, scope Scope, value T, opts ...WriteOption) error {
	text, err := k.encode(scope, value)
	if err != nil {
		return err
	}
	return s.Set(ctx, scope, string(k), text, k.withForm(text, opts)...)
}

// SetTx is [Tx.Set].
func (k Key[T]) SetTx(tx *Tx, scope Scope, value T, opts ...WriteOption) error {
	text, err := k.encode(scope, value)
	if err != nil {
		return err
	}
	return tx.Set(scope, string(k), text, k.withForm(text, opts)...)
}

// Update changes a value atomically. change gets the stored value, or the zero value
// if the bucket is absent. If another zone writes in between, it runs again with the
// new value, so it must have no other effect. If it returns an error, nothing changes.
//
// JSON members that T does not have are kept, so zones with an older T lose nothing
// that a newer one has stored. If a change to a list leaves it unclear which item they
// belong to, it is [ErrInvalidValue]. A live bucket keeps its expiry, unless opts give one.
func (k Key[T]) Update(ctx context.Context, s *Store, scope Scope, change func(*T) error, opts ...WriteOption) error {
	if change == nil {
		return keyError("update", scope, string(k), errNilFunction)
	}
	o := forWrite(opts)
	o.keep = o.keep || o.expiry.never()
	var own error
	err := s.write(ctx, scope, string(k), "", o, &core.Attempt{Call: core.Update, Edit: func(a *core.Attempt, d *core.Draft) error {
		own = nil
		stored, exists := d.Get(a.Path)
		value, err := k.parse(stored, exists)
		if err != nil {
			return err
		}
		before, _ := typedtext.Format(value) // without it, Merge keeps nothing
		if own = change(&value); own != nil {
			return own
		}
		w := a.Write
		if w.Value, err = k.format(value); err != nil {
			return err
		}
		if exists && typedtext.IsJSON[T]() {
			if w.Value, err = jsontree.Merge(stored, before, w.Value); err != nil {
				return fmt.Errorf("%w: %w; change one item at a time, or add the members to %s", ErrInvalidValue, err, reflect.TypeFor[T]())
			}
		}
		if err := s.table().Charsets.CheckValue(w.Value); err != nil {
			return err
		}
		w.JSON = typedtext.IsLeaf[T](w.Value)
		return d.Update(w)
	}})
	return functionError("update "+scope.String()+" "+core.Quote(string(k)), err, own)
}

// withForm makes a write at a path store null or a JSON string as the parent's own write would.
func (Key[T]) withForm(text string, opts []WriteOption) []WriteOption {
	return append(slices.Clip(opts), jsonOption(typedtext.IsLeaf[T](text)))
}

func (k Key[T]) encode(scope Scope, value T) (string, error) {
	text, err := k.format(value)
	return text, keyError("set", scope, string(k), err)
}

func (k Key[T]) format(value T) (string, error) {
	text, err := typedtext.Format(value)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalidValue, err)
	}
	return text, nil
}

func (k Key[T]) decode(scope Scope, text string, ok bool, err error) (T, bool, error) {
	value, parseErr := k.parse(text, ok)
	return value, ok && parseErr == nil, cmp.Or(err, keyError("get", scope, string(k), parseErr))
}

func (k Key[T]) parse(text string, exists bool) (zero T, err error) {
	if !exists {
		return zero, nil
	}
	value, err := typedtext.Parse[T](text, strings.Contains(string(k), "."))
	if err != nil {
		return zero, fmt.Errorf("%w: %s is no %s: %w", ErrInvalidValue, core.Quote(text), reflect.TypeFor[T](), err)
	}
	return value, nil
}
