package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/databucket/databucket"
)

// Top returns the n buckets with the query's key that hold the largest whole numbers.
func (a *Admin) Top(ctx context.Context, q Query, n int) (best []databucket.Bucket, err error) {
	if q.Key == "" || n < 1 || q.Prefix != "" || q.Contains != "" {
		return nil, refusal(errors.New("the top values need a key and a number above 0, and take no prefix or text"))
	}
	if err := a.checkKeys(ctx, q.Key); err != nil {
		return nil, err
	}
	if err := a.checkLiving(ctx, q); err != nil {
		return nil, err
	}
	if q.Target.One() || q.Target.Player != nil {
		for b, err := range a.Buckets(ctx, q, nil) {
			if err != nil {
				return nil, err
			}
			if _, err := strconv.ParseInt(b.Value, 10, 64); err == nil {
				best = append(best, b)
			}
		}
	} else {
		for _, kind := range q.Target.kinds() {
			more, err := a.topOfKind(ctx, kind, q, n)
			if err != nil {
				return nil, err
			}
			best = append(best, more...)
		}
	}
	number := func(b databucket.Bucket) int64 {
		n, _ := strconv.ParseInt(b.Value, 10, 64) // there is nothing else
		return n
	}
	slices.SortStableFunc(best, func(a, b databucket.Bucket) int { return cmp.Compare(number(b), number(a)) })
	return best[:min(n, len(best))], nil
}

// topOfKind asks for more and more, until enough of them are living.
func (a *Admin) topOfKind(ctx context.Context, kind databucket.Kind, q Query, n int) ([]databucket.Bucket, error) {
	for asked := n; ; asked *= 4 {
		top, err := a.store.Top(ctx, kind, q.Key, asked)
		if err != nil || !q.Living {
			return top, err
		}
		scopes := make([]databucket.Scope, len(top))
		for i, b := range top {
			scopes[i] = b.Scope
		}
		found, err := a.lookUp(ctx, scopes...)
		top = slices.DeleteFunc(top, func(b databucket.Bucket) bool { return isDead(found, b.Scope) })
		if err != nil || len(top) >= n || len(scopes) < asked {
			return top, err
		}
	}
}
