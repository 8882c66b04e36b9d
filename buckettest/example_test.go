package buckettest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// An exampleT stands for the *testing.T of a test of yours. It prints the test's failures.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                           {}
func (*exampleT) Context() context.Context          { return context.Background() }
func (*exampleT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (*exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}

func ExampleNew() {
	t := new(exampleT)
	defer t.end()

	store := buckettest.New(t)
	fmt.Println(deservesReward(t.Context(), store, 42))
	// Output: true <nil>
}

func ExampleMock() {
	t := new(exampleT)
	defer t.end()

	mock := buckettest.NewMock(t)
	mock.ExpectGet(databucket.Client(42), "rewarded", "1").Fails(errors.New("outage"))
	mock.ExpectSet(databucket.Client(42), "rewarded", "1") // which the code never calls
	fmt.Println(deservesReward(t.Context(), mock.Store, 42))
	// Output:
	// false databucket: get client:42 "rewarded": outage
	// buckettest: expected a Set of client:42 "rewarded", which never reached the database
}

// Plain sqlmock works too, with [databucket.New], for Load and for a flat Get, Set
// and Delete.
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
