package multistate

import (
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

func TestABacklogThatNobodyReadsDoesNotGrow(t *testing.T) {
	t.Parallel()
	store := buckettest.NewMock(t).Store
	b := backlog{store: store, queue: store.NewQueue(databucket.QueueConfig{})}
	for id := range uint64(tidyAfter) {
		b.note(databucket.Client(id+1), "k")
	}
	testkit.Await(t, "an empty backlog", func() bool { return !b.tidying.Load() })
	testkit.Equal(t, "rows", b.rows.Load(), 0)
	testkit.Equal(t, "owners", len(b.ownersOf(keysFrom(""))), 0)
}
