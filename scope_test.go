package databucket_test

import (
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestScope(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		text     string
		scope    databucket.Scope
		kind     databucket.Kind
		id       uint64
		instance uint16
		cached   bool
	}{
		{"global", databucket.Global(), databucket.KindGlobal, 0, 0, false},
		{"client:42", databucket.Client(42), databucket.KindClient, 42, 0, true},
		{"bot:7", databucket.Bot(7), databucket.KindBot, 7, 0, true},
		{"npc:1001", databucket.NPC(1001), databucket.KindNPC, 1001, 0, false},
		{"account:9", databucket.Account(9), databucket.KindAccount, 9, 0, false},
		{"zone:202", databucket.Zone(202, 0), databucket.KindZone, 202, 0, true},
		{"zone:202:5", databucket.Zone(202, 5), databucket.KindZone, 202, 5, true},
	} {
		s, err := databucket.ParseScope(c.text)
		must(t, err)
		if s != c.scope || s.String() != c.text || s.Kind() != c.kind || s.ID() != c.id || s.InstanceID() != c.instance || s.CanCache() != c.cached {
			t.Errorf("ParseScope(%q) = %#v, want %+v", c.text, s, c)
		}
	}
	for _, text := range []string{
		"", "global:1", "client", "client:", "client:0", "client:-1", "client:+1", "client:1:2", "client: 1", "player:1",
		"bot:4294967296", "zone:65536", "zone:1:65536", "zone:0:5", "zone:1:", "zone:1:2:3", "account:18446744073709551616",
	} {
		is(t, errOf(databucket.ParseScope(text)), databucket.ErrInvalidScope)
	}
	testkit.Equal(t, "the zero Scope", databucket.Scope{}.String(), "invalid")
}
