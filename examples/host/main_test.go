package main

import (
	"strings"
	"testing"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestTheHostCountsVisits(t *testing.T) {
	dsn := buckettest.DSN(t)
	var out strings.Builder
	for range 2 {
		testkit.Must(t, run(t.Context(), dsn, &out))
	}
	testkit.Equal(t, "output", out.String(), "Welcome, Sir Soandso. This is visit 1.\nWelcome, Sir Soandso. This is visit 2.\n")
}
