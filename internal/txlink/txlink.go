// Package txlink gives the scripting engine what a transaction's public API
// does not: one transaction over the owners of several forks, and more ways to
// read within it. Its types are generic because the root package imports it.
package txlink

import "context"

// A Link joins one call of Transact or Once with its caller.
type Link[Store, Scope, Bucket any] struct {
	// StoreOf returns the fork that has a scope's hold and cache, or nil for the
	// store that runs the transaction. No owner may arrive or leave during the call.
	StoreOf func(Scope) *Store
	// Reader is set before each run of the transaction's function.
	Reader Reader[Scope, Bucket]
}

// A Reader reads on a transaction's own connection, and sees its writes. It
// neither needs nor checks a hold: that is for RequireHold.
type Reader[Scope, Bucket any] interface {
	// Lookup and List lock the rows that they return.
	Lookup(scope Scope, key string) (Bucket, bool, error)
	List(scope Scope, prefix string) ([]Bucket, error)
	// TopClients and Rank lock nothing.
	TopClients(key string, n int) ([]Bucket, error)
	Rank(scope Scope, key string) (place int, ok bool, err error)
}

type contextKey struct{}

// Attach returns the context to give to Transact or Once.
func (l *Link[Store, Scope, Bucket]) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, l)
}

// From returns the Link that is attached to ctx, or nil.
func From[Store, Scope, Bucket any](ctx context.Context) *Link[Store, Scope, Bucket] {
	link, _ := ctx.Value(contextKey{}).(*Link[Store, Scope, Bucket])
	return link
}
