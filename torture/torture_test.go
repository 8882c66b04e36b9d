package main

import (
	"errors"
	"os"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) {
	serveIfZone()
	os.Exit(m.Run())
}

func runTest(t *testing.T, cfg config) error {
	t.Helper()
	testkit.NeedProgram(t)
	return run(t.Context(), cfg, t.Output())
}

func TestShortRun(t *testing.T) {
	if err := runTest(t, config{seed: 1, operations: 5000, faults: 15, handovers: 60, rewards: 100, nodes: 1}); err != nil {
		t.Fatal(err)
	}
}

func TestCheckerCatchesGetThenSet(t *testing.T) {
	if err := runTest(t, config{seed: 1, operations: 50000, nodes: 1, getThenSet: true}); !errors.Is(err, errNotLinearizable) {
		t.Fatalf("got %v, want a history that is not linearizable", err)
	}
}

func TestCheckerCatchesHandoversByLoad(t *testing.T) {
	if err := runTest(t, config{seed: 1, handovers: 400, nodes: 1, loadOnly: true}); !errors.Is(err, errLateWrite) {
		t.Fatalf("got %v, want a late write", err)
	}
}
