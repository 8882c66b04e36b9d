package buckettest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
)

// deservesReward stands for the game code under test.
func deservesReward(ctx context.Context, store *databucket.Store, characterID uint64) (bool, error) {
	_, rewarded, err := store.Get(ctx, databucket.Client(characterID), "rewarded")
	return !rewarded && err == nil, err
}

func ExampleNew() {
	_ = func(t *testing.T) { // a test of yours
		store := buckettest.New(t)
		if ok, err := deservesReward(t.Context(), store, 42); !ok {
			t.Errorf("no reward for a new character: %v", err)
		}
	}
}

// To count queries or force a failure, no server is needed: give sqlmock to
// [databucket.New].
func Example_sqlmock() {
	db, mock, err := sqlmock.New()
	if err != nil {
		panic(err)
	}
	defer db.Close()
	store, err := databucket.New(db, databucket.WithRefreshInterval(0))
	if err != nil {
		panic(err)
	}
	defer store.Close()

	mock.ExpectQuery("SELECT").WillReturnError(errors.New("outage"))
	mock.ExpectQuery("SELECT").WillReturnRows(sqlmock.NewRows([]string{"value", "expires"}))
	for range 3 {
		fmt.Println(deservesReward(context.Background(), store, 42))
	}
	fmt.Println(store.Stats().Queries, "queries")
	// Output:
	// false databucket: get client:42 "rewarded": outage
	// true <nil>
	// true <nil>
	// 2 queries
}
