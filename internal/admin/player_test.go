package admin

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

const characters = "CREATE TABLE character_data (id int PRIMARY KEY, name varchar(64)) COLLATE utf8mb4_general_ci"

func TestHowSureAMatchIs(t *testing.T) {
	t.Parallel()
	f := newFixture(t, characters, "INSERT INTO character_data VALUES (42, 'Soandso'), (7, 'Twin')")
	from, err := f.ResolvePlayer(t.Context(), "player:42", "Old")
	testkit.Must(t, err)
	to, err := f.Resolve(t.Context(), "player:Twin")
	testkit.Must(t, err)
	for key, want := range map[string]struct {
		match   Match
		rekeyed string
	}{
		"42-stage_42": {Likely, "7-stage_42"}, "0-42-0-x": {Likely, "0-7-0-x"}, "Soandso_x": {Likely, "Twin_x"}, "Old-x": {Likely, "Twin-x"},
		"soandso_x": {Possible, "Twin_x"}, "43-stage_42": {Possible, "43-stage_7"}, "a_42-b": {Possible, "a_7-b"}, "SOANDSO": {Possible, "Twin"},
		"420-x": {}, "x_142": {}, "Soandsos-x": {}, "42": {},
	} {
		testkit.Equal(t, key, from.Player.Match(key), want.match)
		testkit.Equal(t, key+", chosen", from.Choose(key).Player.Match(key) == Certain, want.match != NoMatch)
		rekeyed, _ := from.Player.Rekey(key, to.Player)
		testkit.Equal(t, key+", rekeyed", rekeyed, want.rekeyed)
		owner, found, err := f.PlayerOf(t.Context(), databucket.Global(), key)
		testkit.Must(t, err)
		testkit.Equal(t, key+" is within a repairer's reach", found && owner.String() == "player:42", want.match == Likely && key != "Old-x")
	}
}

func TestAPatternIsNotSureOfANameInALongerWord(t *testing.T) {
	t.Parallel()
	f := newFixture(t, characters, "INSERT INTO character_data VALUES (4, 'Tav')")
	f.config.PlayerKeys = []string{"{name}*", "*{name}", "x{id}*{name}y"}
	player, err := f.Resolve(t.Context(), "player:Tav")
	testkit.Must(t, err)
	for key, want := range map[string]Match{
		"Tav": Certain, "Tav-contact": Certain, "tav2": Certain, "lock_Tav": Certain, "x4-Tavy": Certain,
		"Tavish-contact": Possible, "TavLockout": Possible, "Gustav": Possible, "x4-Gustavy": Possible, "x42-Tavy": NoMatch,
	} {
		testkit.Equal(t, key, player.Player.Match(key), want)
	}
}

func TestKeyEndsFindsWhatAScanWould(t *testing.T) {
	t.Parallel()
	f := newFixture(t, characters, "INSERT INTO character_data VALUES (42, 'Soandso')")
	h, err := f.OpenHistory(t.Context())
	testkit.Must(t, err)
	f.sql.Do("INSERT INTO data_buckets (`key`) VALUES ('a_42_b'), ('x-soandso'), ('42-x'), ('x_142')")
	testkit.Must(t, h.Enable(t.Context()))
	f.sql.Do("INSERT INTO data_buckets (`key`) VALUES ('gone_42_b')")
	f.sql.Do("DELETE FROM data_buckets WHERE `key` = 'gone_42_b'")
	player, err := f.Resolve(t.Context(), "player:42")
	testkit.Must(t, err)
	var index KeyEnds
	_, err = index.Narrow(t.Context(), f.Admin, player.Shown())
	testkit.Must(t, err)
	f.sql.Do("INSERT INTO data_buckets (`key`) VALUES ('new_42')")
	narrow, err := index.Narrow(t.Context(), f.Admin, player.Shown())
	testkit.Must(t, err)
	testkit.Equal(t, "a pattern needs a scan", strings.Contains(fmt.Sprint(narrow.Filter().Player.Keys), " *"), false)
	var keys []string
	for b, err := range f.Buckets(t.Context(), Query{Target: narrow}, nil) {
		testkit.Must(t, err)
		keys = append(keys, b.Key)
	}
	past, err := h.Keys(t.Context(), narrow.Filter())
	testkit.Must(t, err)
	testkit.Equal(t, "keys", fmt.Sprint(keys, past), "[42-x a_42_b new_42 x-soandso] [gone_42_b new_42]")
}

func TestPastedNamesAreReportedTogether(t *testing.T) {
	t.Parallel()
	f := newFixture(t, characters, "INSERT INTO character_data VALUES (42, 'Soandso'), (43, 'Other'), (1, 'Twin'), (2, 'Twin')")
	names, err := f.FindCharacters(t.Context(), "Soandso Sonadso, twin\r\n42 43 44\n1 Other 60;*", 10)
	testkit.Must(t, err)
	testkit.Equal(t, "names", fmt.Sprintf("%v %q %q %q", names.Found, names.Unknown, names.Repeated, names.Ambiguous),
		`[{client:42 Soandso false} {client:43 Other false}] ["Sonadso" "44" "1 Other 60" "*"] ["42"] ["twin"]`)
	_, err = f.FindCharacters(t.Context(), "a b c", 2)
	_, refused := errors.AsType[*Refusal](err)
	testkit.Equal(t, "too many are refused", refused, true)
}
