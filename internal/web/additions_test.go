package web

import (
	"testing"

	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

const (
	addToN    = "/everyone?do=add&key=n"
	backLink  = `id="back" href="(.*?)"`
	cameFirst = "Aria has applied “Add 100 to n of every holder”"
)

func TestAnAdditionIsRefusedIfAnotherCameFirst(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	aria, bren := s.signIn("Aria", staff.Admin), s.signIn("Bren", staff.Admin)
	s.set(1, "m", "0")
	s.set(1, "n", "0")
	form := aria.get(addToN)
	corrected, theirs := aria.post(form.action(), "amount", "1000"), bren.edit("/everyone?do=add&key=N", "amount", "100")
	aria.apply(aria.post(form.action(), "amount", "100")).shows("1 bucket was written")

	aria.apply(corrected).shows("Nothing was changed", cameFirst)
	outcome := bren.apply(theirs).shows("Nothing was changed", cameFirst)
	// After Back, a browser loads the form's address again, and puts the old text into it.
	again := aria.post(aria.get(form.address).action(), "amount", "100").is(refused, cameFirst)
	testkit.Contains(t, again.body, `value="100"`, `value="petition 7"`)
	aria.apply(aria.post(form.action(), "key", "m", "amount", "5"))
	testkit.Equal(t, "after the refusals", s.buckets(), "m=5 n=100")

	aria.apply(aria.post(again.action(), "amount", "20"))
	bren.apply(bren.post(bren.get(outcome.find(backLink)).is(refused, "Aria has applied “Add 20").action(), "amount", "3"))
	aria.apply(aria.edit(addToN, "amount", "4000"))
	testkit.Equal(t, "after those that were meant", s.buckets(), "m=5 n=4123")

	restarted := user{openSite(t, s.DSN, s.DSN, "http://gm.test"), aria.header}
	restarted.post(restarted.post(form.action(), "amount", "100").is(refused, "restarted").action(), "amount", "100").shows("1 bucket will be written")
}

func TestAnAdditionHoldsOthersBackUnlessItWroteNothing(t *testing.T) {
	t.Parallel()
	dsn := newBareSite(t).DSN
	tap := wiretap.New(t, dsn)
	s := openSite(t, dsn, tap.DSN, "http://gm.test")
	aria, bren := s.signIn("Aria", staff.Admin), s.signIn("Bren", staff.Admin)
	s.set(1, "n", "0")
	form := aria.get(addToN)
	s.Do("CREATE TRIGGER frozen BEFORE UPDATE ON data_buckets FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'frozen'")
	aria.apply(aria.post(form.action(), "amount", "100")).shows("Nothing was changed", "frozen")
	s.Do("DROP TRIGGER frozen")

	hers, theirs := aria.post(form.action(), "amount", "100"), bren.edit(addToN, "amount", "100")
	trap := tap.HoldRequest("COMMIT")
	aria.send("POST", hers.address, nil)
	testkit.Receive(t, "the trap", trap.Caught())
	bren.send("POST", theirs.address, nil)
	bren.send("GET", theirs.address, nil).shows("Nothing was changed", "Aria has begun “Add 100")
	meanwhile := bren.get(addToN)
	trap.Release()
	aria.get(hers.address).shows("1 bucket was written")
	bren.post(meanwhile.action(), "amount", "100").is(refused, cameFirst)

	form = aria.get(addToN)
	preview := aria.post(form.action(), "amount", "100")
	tap.LoseReply("COMMIT", 0)
	aria.apply(preview)
	aria.post(form.action(), "amount", "100").is(refused, "on top of that")
	testkit.Equal(t, "after a lost reply", s.buckets(), "n=200")
}
