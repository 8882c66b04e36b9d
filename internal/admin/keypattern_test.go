package admin

import (
	"fmt"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestPatternsOfGlobalKeys(t *testing.T) {
	t.Parallel()
	f, ctx := recording(t, "CREATE TABLE character_data (id int PRIMARY KEY, name varchar(64))", "INSERT INTO character_data VALUES (4, 'Tavish'), (42, 'Soandso')",
		insert+"('4-vxed', '1', 0, 0, 0), ('99-VXED', '2', 0, 0, 0), ('guild-vxed', '3', 0, 0, 0), ('Soandso-vxed', '4', 0, 0, 0), ('4-x-vxed', '5', 0, 0, 0), ('4-vxed', '6', 4, 0, 0)"), t.Context()
	holders := func(pattern string) (text string) {
		for h, err := range f.PatternHolders(ctx, pattern) {
			testkit.Must(t, err)
			text += fmt.Sprint(h.Value, ":", h.Client.ID(), h.Name, " ")
		}
		return text
	}
	testkit.Equal(t, "by id", holders("{id}-vxed"), "1:4Tavish 2:99 ")
	testkit.Equal(t, "by name", holders("{name}-vxed"), "1:0 5:0 2:0 3:0 4:42Soandso ")
	testkit.Equal(t, "no wildcard of SQL's", holders("{id}_vxed")+holders("{id}%"), "")

	const others = "guild-vxed=3 Soandso-vxed=4 4-vxed=6"
	testkit.Equal(t, "adding", f.applyAndUndo(f.PlanAdd(ctx, Holders{Key: "{id}-vxed"}, 10, nil)), "4-vxed=11 4-x-vxed=5 99-VXED=12 "+others)
	testkit.Equal(t, "renaming", f.applyAndUndo(f.PlanRenameKey(ctx, Holders{Key: "{id}-vxed"}, "a_{name}", nil)),
		"4-x-vxed=5 99-VXED=2 a_Tavish=1 "+others+`; global 99-VXED: the key "a_{name}" needs a name, and character_data has none for client:99`)
	testkit.Contains(t, f.applyAndUndo(f.PlanDeleteKey(ctx, Holders{Key: "{name}-vxed"}, nil)), "4-vxed=1 4-x-vxed=5 99-VXED=2 guild-vxed=3 4-vxed=6; ", "guild-vxed: "+nobodysKey)
	raid := []databucket.Scope{databucket.Client(4), databucket.Client(42)}
	testkit.Equal(t, "a grant", f.applyAndUndo(f.PlanGrant(ctx, Edit{Key: "{id}-vxed", New: value("9")}, raid...)), "4-vxed=9 4-x-vxed=5 42-vxed=9 99-VXED=2 "+others)
	testkit.Contains(t, f.applyAndUndo(f.PlanGrant(ctx, Edit{Key: "z{name}.air", New: value("1")}, raid...)), `zSoandso={"air":"1"} zTavish={"air":"1"}`)

	for pattern, why := range map[string]string{"{id}": "one flag", "{id}-*": "one flag", "{id}-{name}": "only once", "{id}-{zone}": "{zone}", "flag": "neither"} {
		_, err := f.PlanGrant(ctx, Edit{Key: pattern, New: value("1")}, raid...)
		testkit.Fails(t, err, why)
	}
	_, err := f.PlanRenameKey(ctx, Holders{Key: "{id}-vxed"}, "vxed", nil)
	testkit.Fails(t, err, "both must, or neither")

	f.sql.Do("UPDATE data_buckets SET expires = 4000000000 WHERE value = '1'")
	for keep, want := range map[bool]string{true: "4-vxed=9@4000000000 ", false: "4-vxed=9 "} {
		testkit.Contains(t, f.applyAndUndo(f.PlanGrant(ctx, Edit{Key: "{id}-vxed", New: value("9"), KeepExpiry: keep}, raid...)), want)
	}

	f.sql.Do("INSERT INTO data_buckets (`key`, value) SELECT CONCAT('many_', n + 1), '' FROM " + testkit.Numbers(3))
	testkit.Equal(t, "over several pages", f.keep(f.PlanDeleteKey(ctx, Holders{Key: "many_{id}"}, nil)).Deletes.N, 1000)
}
