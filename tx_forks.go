package databucket

import (
	"context"
	"errors"

	"github.com/databucket/databucket/internal/txlink"
)

// A script's transaction may touch players of several maps, each of which has its
// own fork. The transaction runs on one store as any other does. In addition, it
// checks the holds of each owner's fork, and tells that fork's cache.
//
// An ordinary transaction has no link, and all of this does nothing.
type forkLink = txlink.Link[Store, Scope, Bucket]

// forkOf returns the other store that has an owner, or nil.
func (tx *Tx) forkOf(scope Scope) *Store {
	if tx.link == nil || !scope.CanCache() {
		return nil
	}
	if fork := tx.link.StoreOf(scope); fork != tx.store {
		return fork
	}
	return nil
}

// holdsOn needs no view of a fork, whose owners stay during the call.
func (tx *Tx) holdsOn(scope Scope) []*hold {
	if fork := tx.forkOf(scope); fork != nil {
		return fork.cache.holdsOn(scope)
	}
	return tx.view.holdsOn(scope)
}

// forkRequests are the other stores' parts in one trip to the database.
type forkRequests map[*Store]*forkRequest

type forkRequest struct {
	request *request
	keys    []rowKey
	places  []int    // of its keys, among those of the whole trip
	gaps    []rowKey // that its answer has left
}

// beginInForks takes cache.beginRead or cache.beginWrite.
func (tx *Tx) beginInForks(keys []rowKey, begin func(*cache, ...rowKey) *request) forkRequests {
	if tx.link == nil {
		return nil
	}
	requests := forkRequests{}
	for i, k := range keys {
		if fork := tx.forkOf(k.scope); fork != nil {
			if requests[fork] == nil {
				requests[fork] = &forkRequest{}
			}
			r := requests[fork]
			r.keys, r.places = append(r.keys, k), append(r.places, i)
		}
	}
	for fork, r := range requests {
		r.request = begin(&fork.cache, r.keys...)
	}
	return requests
}

// finish is cache.finish for each fork.
func (requests forkRequests) finish(answers []row, err error) {
	for fork, r := range requests {
		var own []row
		if answers != nil {
			for _, i := range r.places {
				own = append(own, answers[i])
			}
		}
		r.gaps = fork.cache.finish(r.request, own, err)
	}
}

func (requests forkRequests) fillGaps(ctx context.Context) {
	for fork, r := range requests {
		fork.fillGaps(ctx, r.gaps)
	}
}

// confirm follows a commit of unknown outcome that can no longer happen.
func (requests forkRequests) confirm(ctx context.Context) {
	for fork, r := range requests {
		fork.fillGaps(ctx, fork.cache.confirm(r.request))
	}
}

// reportLostHold tells a fork if err says that one of its holds is lost.
func reportLostHold(link *forkLink, err error) {
	if lost, ok := errors.AsType[lostHoldError](err); ok && link != nil {
		if fork := link.StoreOf(lost.hold.scope); fork != nil {
			fork.lose(lost.hold)
		}
	}
}
