package sqltable

import (
	"fmt"
	"math"
	"testing"

	"github.com/databucket/databucket/internal/core"
)

func global(key string) core.RowKey {
	return core.RowKey{Scope: core.ScopeID{Kind: core.Global}, Key: key}
}

func owned(kind core.Kind, id uint64, instance uint16) core.RowKey {
	return core.RowKey{Scope: core.ScopeID{Kind: kind, ID: id, Instance: instance}, Key: "k"}
}

// Zones of different releases must choose the same slots.
func TestSlotsNeverChange(t *testing.T) {
	var got []uint64
	for _, k := range []core.RowKey{
		global("flag"), global("FLAG"), owned(core.Client, 42, 0), owned(core.Client, math.MaxUint64, 0),
		owned(core.Bot, 42, 0), owned(core.NPC, 42, 0), owned(core.Account, 42, 0), owned(core.Zone, 42, 7),
	} {
		got = append(got, slotsOf(core.Folded, k)...)
	}
	if want := "[410 410 554 33279 13554 26554 39554 59617]"; fmt.Sprint(got) != want {
		t.Errorf("slots = %v, want %s", got, want)
	}
}

func TestAGlobalKeyThatMayEqualOthersTakesAllTheirSlots(t *testing.T) {
	for _, key := range []string{"flág", "flag "} {
		if n := len(slotsOf(core.Folded, global(key))); n != globalSlots {
			t.Errorf("%q takes %d slots", key, n)
		}
	}
}
