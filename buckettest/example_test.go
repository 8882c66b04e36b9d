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

func ExampleMock() {
	_ = func(t *testing.T) { // a test of yours
		mock := buckettest.NewMock(t)
		mock.ExpectGet(databucket.Client(42), "rewarded", "1").Fails(errors.New("outage"))
		if ok, _ := deservesReward(t.Context(), mock.Store, 42); ok {
			t.Error("an outage passed for a new character")
		}
	}
}

// Plain sqlmock works too, with [databucket.New]. Only the SQL of a flat Get,
// Set and Delete, and of Load, is sure to stay as it is.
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
