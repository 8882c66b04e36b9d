package web

import (
	"encoding/hex"
	"net/http"
	"testing"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
)

func keyTick(key string) string { return keyPrefix + hex.EncodeToString([]byte(key)) }

func TestAnErasureTakesOnlyTheGlobalKeysThatAreTicked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	aria := s.signIn("Aria", staff.Admin)
	s.set(0, "12-epic_stage_42", "1")
	s.set(0, "Oldname-flag", "1")
	form := aria.get("/erase?of=player:42&former=Oldname").shows("Soandso-zimloro likely", "Oldname-flag likely", sample.LostFlag, "12-epic_stage_42 possible")
	testkit.Equal(t, "keys that are ticked at first", len(form.findAll(`(checked)`)), 0)
	ticks := []string{"confirm", "soandso", keyTick("winter_event"), "on"} // which is nobody's
	for _, key := range []string{"Soandso-zimloro", "Oldname-flag", sample.LostFlag, "lockout_42"} {
		ticks = append(ticks, keyTick(key), "on")
	}
	preview := aria.post(form.action(), ticks...).shows("cannot be undone", "8 buckets", sample.LostFlag, "will stay: 12-epic_stage_42")
	aria.apply(preview).shows("8 buckets and", "were erased", "1 global key that may be theirs").lacks("zimloro")
	for _, table := range []string{"data_buckets", "databucket_history"} {
		testkit.Equal(t, "what is left in "+table, s.Text("SELECT `key` FROM "+table+" WHERE character_id = 42 OR bot_id = 7 OR `key` REGEXP '^42-|_42$|Soandso|Oldname'"), "12-epic_stage_42")
	}
	testkit.Equal(t, "nobody's key", s.value(0, "winter_event"), "on")
	aria.get("/operations").shows("erase player:42").lacks("Soandso")
}

func TestAPossibleMatchIsChangedOnlyByAnAdminsChoice(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	rook, aria := s.signIn("Rook", staff.Repairer), s.signIn("Aria", staff.Admin)
	s.set(0, "12-stage_42", "1")
	then, err := s.history.Now(t.Context())
	testkit.Must(t, err)
	s.set(0, "12-stage_42", "2")
	s.set(0, "42-flag", "1")
	const restore, edit = "/restore?of=player:42", "/edit?of=player:42&scope=global&key=12-stage_42"
	ticked := []string{"at", exactly(then), keyTick("12-stage_42"), "on"}

	testkit.Equal(t, "a repairer's forms", len(rook.get("/player/42").shows("Possible matches").findAll(`(>Edit<)`)), 1)
	testkit.Equal(t, "a repairer's ticks", len(rook.get("/timeline?of=player:42").shows("12-stage_42 possible match").ticks()), 1)
	rook.get(restore).lacks("12-stage_42")
	rook.post(restore, ticked...).shows("1 bucket will be restored", "will stay: 12-stage_42")
	rook.edit(edit, "value", "9").is(refused, "may be someone else’s")
	adminTicks := aria.get("/timeline?of=player:42").ticks()
	rook.post("/timeline?of=player:42", adminTicks[1], "on").is(http.StatusForbidden)

	aria.get(restore).shows("12-stage_42 possible")
	aria.post(restore, ticked[:2]...).shows("1 bucket will be restored", "will stay: 12-stage_42")
	aria.post(restore, ticked...).shows("2 buckets will be restored")
	aria.edit(edit, "value", "9").shows("2 → 9")
}

func TestEarlierPreviewsGoWithAnErasure(t *testing.T) {
	t.Parallel()
	for name, erase := range map[string]func(aria user){
		"on the page, with history off": func(aria user) {
			testkit.Must(aria.t, aria.history.Disable(aria.t.Context()))
			aria.apply(aria.post("/erase?of=player:42", "confirm", "Player 42")).shows("were erased")
		},
		"with the command": func(aria user) {
			ctx := aria.t.Context()
			player, err := aria.Admin.Resolve(ctx, "player:42")
			testkit.Must(aria.t, err)
			plan, err := aria.Admin.PlanErasure(ctx, player, nil)
			testkit.Must(aria.t, err)
			_, err = plan.Apply(ctx, admin.Label{}, nil, nil)
			testkit.Must(aria.t, err)
			testkit.Must(aria.t, plan.Close())
			for _, value := range []string{"1", "2", "3"} { // so that it is not among the newest operations
				aria.apply(aria.edit("/edit?of=player:7&key=k", "value", value)).shows("was written")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newBareSite(t)
			rook := s.signIn("Rook", staff.Repairer)
			s.set(42, "epic_stage", "private")
			then, err := s.history.Now(t.Context())
			testkit.Must(t, err)
			s.Do("DELETE FROM data_buckets")
			shown, applied := rook.post("/restore?of=player:42", "at", exactly(then)).shows("private"), rook.post("/restore?of=player:42", "at", exactly(then))
			erase(s.signIn("Aria", staff.Admin))
			rook.get(shown.address).is(http.StatusNotFound).lacks("private")
			rook.apply(applied).is(http.StatusNotFound, "a player is erased")
			testkit.Equal(t, "the bucket", s.value(42, "epic_stage"), "")
		})
	}
}
