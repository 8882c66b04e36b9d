package core

import "context"

// A Purpose says why a store asks its database about some rows.
type Purpose uint8

// ToFill is a read whose answers go to no caller, so the cache may ignore them.
const (
	ToRead Purpose = iota
	ToWrite
	ToFill
)

// A Cache must hear of each request about its rows, before that is sent.
type Cache interface {
	// Begin returns nil if it keeps none of the rows.
	Begin(Purpose, []RowKey) Request
}

// A Request is one cache's part in a trip to the database.
type Request interface {
	// Finish takes an answer for each key, or nil with the failure.
	Finish(answers []Row, err error)
	// FillGaps reads again the rows that a write's answer has left unknown.
	FillGaps(context.Context)
}

// A Trip is a request about the rows of several caches, such as a trade between
// two forks, a poll or a batch.
type Trip []tripPart

type tripPart struct {
	request Request
	places  []int // of its keys, among those of the whole trip
}

// BeginTrip begins a request in each key's cache.
func BeginTrip(why Purpose, keys []RowKey, cacheOf func(place int) Cache) (trip Trip) {
	places := map[Cache][]int{}
	for i, k := range keys {
		if k.Scope.CanCache() {
			c := cacheOf(i)
			places[c] = append(places[c], i)
		}
	}
	for c, own := range places {
		if request := c.Begin(why, Pick(keys, own)); request != nil {
			trip = append(trip, tripPart{request, own})
		}
	}
	return trip
}

// Finish gives each cache its own answers, or the failure.
func (t Trip) Finish(answers []Row, err error) {
	for _, part := range t {
		if err != nil {
			part.request.Finish(nil, err)
		} else {
			part.request.Finish(Pick(answers, part.places), nil)
		}
	}
}

// FillGaps needs a connection, so its caller must not be in a transaction.
func (t Trip) FillGaps(ctx context.Context) {
	for _, part := range t {
		part.request.FillGaps(ctx)
	}
}

// LockRows is [Tx.Lock] that tells the caches what the rows contained, which is true
// whether or not the transaction commits.
func LockRows(tx Tx, keys []RowKey, now int64, cacheOf func(place int) Cache) ([]*LockedRow, error) {
	trip := BeginTrip(ToRead, keys, cacheOf)
	rows, err := tx.Lock(keys, now)
	before := make([]Row, len(rows))
	for i, r := range rows {
		before[i] = r.Before
	}
	trip.Finish(before, err)
	return rows, err
}

// A Commit is a transaction's write, as the caches hear of it.
type Commit struct {
	Trip
	after []Row
}

// BeginCommit takes what LockRows took and returned. The rows stay locked until the
// commit, so the request need begin no sooner than that.
func BeginCommit(keys []RowKey, rows []*LockedRow, match Match, cacheOf func(place int) Cache) *Commit {
	var c Commit
	var changed []int
	var spelled []RowKey
	for i, r := range rows {
		if k := keys[i]; r.Changed() {
			if match.Canonical(k) == match.Canonical(r.Key) {
				k = r.Key
			}
			changed, spelled, c.after = append(changed, i), append(spelled, k), append(c.after, r.Draft.Row())
		}
	}
	c.Trip = BeginTrip(ToWrite, spelled, func(i int) Cache { return cacheOf(changed[i]) })
	return &c
}

// End takes the commit's outcome. A caller who can find out what became of a lost
// reply does so first: until then, the caches go on answering as before the commit.
func (c *Commit) End(err error) { c.Finish(c.after, err) }

// Pick returns the items at some places.
func Pick[T any](all []T, places []int) []T {
	some := make([]T, len(places))
	for n, i := range places {
		some[n] = all[i]
	}
	return some
}
