// Package txlink lets a script's transaction touch the players of any map. A Go
// caller names its sessions beforehand, which a script cannot do. The types are
// generic because the root package imports this one.
package txlink

import "context"

// A StoreOf returns the fork that has a scope's hold, cache and queued writes, or nil
// for the store that runs the transaction. No owner may arrive or leave during the call.
type StoreOf[Store, Scope any] func(Scope) *Store

type contextKey struct{}

// Attach returns the context to give to Transact or Once.
func Attach[Store, Scope any](ctx context.Context, storeOf func(Scope) *Store) context.Context {
	return context.WithValue(ctx, contextKey{}, StoreOf[Store, Scope](storeOf))
}

// From returns what is attached to ctx, or nil.
func From[Store, Scope any](ctx context.Context) StoreOf[Store, Scope] {
	storeOf, _ := ctx.Value(contextKey{}).(StoreOf[Store, Scope])
	return storeOf
}
