package history_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
)

// A simulation invents the records of a server: quiet nights, evening peaks, busier
// weekends, a few players who earn far more than most, a daily reset and a weekly raid.
type simulation struct {
	world
	random  *rand.Rand
	players int
	values  map[simulatedBucket]string
	pending []simulatedChange
	clock   time.Time
}

type simulatedBucket struct {
	player int // 0 is global
	key    string
}

type simulatedChange struct {
	simulatedBucket
	at   time.Time
	next func(old int) string // "" deletes
}

func newSimulation(t *testing.T, seed uint64, players int) *simulation {
	t.Helper()
	s := &simulation{world: newWorld(t, buckettest.DSN(t)), random: rand.New(rand.NewPCG(seed, 27)), players: players,
		values: map[simulatedBucket]string{}, clock: time.Date(2024, 6, 3, 0, 30, 0, 0, time.UTC)}
	for p := 1; p <= players; p++ {
		s.values[simulatedBucket{p, "tokens"}] = strconv.Itoa(20 + s.random.IntN(400))
		s.values[simulatedBucket{0, fmt.Sprint(p, "-god_vxed")}] = "1"
		s.values[simulatedBucket{0, fmt.Sprintf("%c%c%c-hailed", 'a'+p%26, 'a'+p/26%26, 'a'+p/676)}] = "yes"
	}
	return s
}

func (s *simulation) change(after time.Duration, player int, key string, next func(old int) string) {
	s.pending = append(s.pending, simulatedChange{simulatedBucket{player, key}, s.clock.Add(after), next})
}

func plus(n int) func(int) string { return func(old int) string { return strconv.Itoa(max(0, old+n)) } }

func gone(int) string { return "" }

// script changes every bucket whose key has a suffix.
func (s *simulation) script(after time.Duration, suffix string, next func(int) string) {
	for b := range s.values {
		if strings.HasSuffix(b.key, suffix) {
			s.change(after+time.Duration(b.player)*time.Millisecond, b.player, b.key, next)
		}
	}
}

func (s *simulation) playFor(hours int) {
	s.t.Helper()
	for range hours {
		s.inventAnHour()
		s.store()
		s.clock = s.clock.Add(time.Hour)
	}
}

func (s *simulation) inventAnHour() {
	r, sometime := s.random, func() time.Duration {
		return time.Microsecond + time.Duration(s.random.Int64N(3599e6))*time.Microsecond
	}
	online := (.02 + .2*math.Exp(-math.Pow(float64(s.clock.Hour()-20), 2)/10)) * (.8 + .4*r.Float64())
	if day := s.clock.Weekday(); day == time.Saturday || day == time.Sunday {
		online *= 1.6
	}
	for p := 1; p <= s.players; p++ {
		if r.Float64() >= online {
			continue
		}
		for range int(math.Ceil(2 * math.Exp(.7*r.NormFloat64()))) {
			s.change(sometime(), p, "tokens", plus([]int{1, 2, 3, 5, 5, 10}[r.IntN(6)]))
		}
		if r.IntN(6) == 0 {
			s.change(sometime(), p, "tokens", plus(-50))
		}
		s.change(sometime(), p, "daily", plus(1))
		if r.IntN(2) == 0 {
			s.change(sometime(), p, "last_seen", func(int) string { return fmt.Sprint(s.clock.Unix()) })
		}
	}
	switch {
	case s.clock.Hour() == 5: // at about 06:29:58, so that it falls now in this hour and now in the next
		s.script(time.Hour-2*time.Second+time.Duration(r.IntN(4))*time.Second, "daily", gone)
	case s.clock.Hour() == 21 && s.clock.Weekday() == time.Friday:
		for p := 1; p <= 54; p++ {
			s.change(30*time.Minute, 0, fmt.Sprint("raid_", p), plus(1))
			s.change(30*time.Minute, p, "tokens", plus(25))
		}
	}
}

func (s *simulation) store() {
	s.t.Helper()
	slices.SortStableFunc(s.pending, func(a, b simulatedChange) int { return cmp.Or(a.at.Compare(b.at), strings.Compare(a.key, b.key)) })
	state := func(value string) string {
		return map[bool]string{true: "NULL, NULL", false: "'" + value + "', 0"}[value == ""]
	}
	var rows []string
	for ; len(s.pending) > 0 && !s.pending[0].at.After(s.clock.Add(time.Hour)); s.pending = s.pending[1:] {
		c := s.pending[0]
		old := s.values[c.simulatedBucket]
		number, _ := strconv.Atoi(old) // an absent one is 0
		next := c.next(number)
		if s.values[c.simulatedBucket] = next; next != old {
			rows = append(rows, fmt.Sprintf("('%s', 'eq@zone', '%s', 0, %d, NULL, %s, %s)", c.at.Format("2006-01-02 15:04:05.000000"), c.key, c.player, state(old), state(next)))
		}
	}
	if len(rows) > 0 {
		s.Do("INSERT INTO databucket_history (at, who, `key`, account_id, character_id, key_head, old_value, old_expires, new_value, new_expires) VALUES " + strings.Join(rows, ", "))
	}
}

// survey looks at the last hour, and returns what stands out.
func (s *simulation) survey() (history.Survey, string) {
	s.t.Helper()
	h, err := history.Open(s.t.Context(), testkit.WithParams(s.DSN, fmt.Sprint("timestamp=", s.clock.Unix())), patience)
	must(s.t, err)
	defer func() { must(s.t, h.Close()) }()
	survey, err := h.Survey(s.t.Context(), time.Time{})
	must(s.t, err)
	var found []string
	for _, item := range survey.Items {
		for _, f := range item.Findings {
			found = append(found, fmt.Sprintf("%s: %s", item.Key, f.Measure))
		}
	}
	return survey, strings.Join(found, ", ")
}

func TestSurveyOfASimulatedServer(t *testing.T) {
	t.Parallel()
	sizes := []int{200}
	if os.Getenv("DATABUCKET_TEST_LARGE") != "" {
		sizes = []int{100, 200, 500, 1000, 3000}
	}
	for seed, players := range sizes {
		s := newSimulation(t, uint64(seed), players)
		s.playFor(20)
		s.script(time.Minute, "tokens", func(old int) string { return strconv.Itoa(2 * old) })
		s.playFor(1)
		survey, found := s.survey()
		testkit.Equal(t, "with too little history", fmt.Sprint(survey.Days, found, len(survey.Items) > 0), "0true")

		s.playFor(7*24 + 1)
		var alarms []string
		for range 7 * 24 {
			s.playFor(1)
			if survey, found = s.survey(); found != "" {
				alarms = append(alarms, s.clock.Format("Mon 15:04 ")+found)
			}
		}
		t.Logf("%d players, %s records: %d false alarms in 168 hours", players, s.Text("SELECT COUNT(*) FROM databucket_history"), len(alarms))
		testkit.Equal(t, "days and false alarms", fmt.Sprint(survey.Days, alarms), "7 []")

		s.playFor(19) // to the evening, when trouble is hardest to see
		for _, c := range []struct {
			suffix string
			next   func(int) string
			want   string
		}{
			{"", nil, "tokens: owner's gain"},
			{"tokens", func(old int) string { return strconv.Itoa(2 * old) }, "tokens: doublings"},
			{"-god_vxed", gone, "{n}-god_vxed: deletions"},
			{"-hailed", gone, ": deletions"},
			{"tokens", func(int) string { return "0" }, "tokens: net amount"},
		} {
			if c.next != nil {
				s.script(20*time.Minute, c.suffix, c.next)
			} else {
				for i := range 100 { // a player gains about 13 in an hour
					s.change(time.Duration(i+1)*30*time.Second, 7, "tokens", plus(13))
				}
			}
			s.playFor(1)
			survey, found = s.survey()
			// After the balances are wiped, a second reward often doubles the first.
			testkit.Equal(t, "found", strings.TrimSuffix(found, ", tokens: doublings"), c.want)
			f := survey.Items[0].Findings[0]
			if shown := len(s.records(f.Filter)); f.Measure == history.OwnerGain {
				testkit.Contains(t, f.String(), "client:7 gained 1")
				testkit.Equal(t, "its records", shown >= 100 && shown < 130, true)
			} else {
				testkit.Equal(t, fmt.Sprint(f, ": ", shown, " records"), shown > players*9/10 && shown < players*11/10, true)
			}
		}
	}
}

func TestSurveyListsOperationsAndForgetsWhatIsUndone(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, buckettest.DSN(t)), t.Context()
	w.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT 'pop', '{\"coins\":5,\"air\":1}', n + 1 FROM " + testkit.Numbers(2) + " WHERE n < 30")
	w.Do("INSERT INTO data_buckets (`key`, value, expires) SELECT n, 1, 5 FROM " + testkit.Numbers(2))
	w.Do("UPDATE databucket_history SET at = at - INTERVAL 30 HOUR WHERE id > 0")
	w.Do("DELETE FROM data_buckets WHERE expires = 5")
	w.Do("UPDATE data_buckets SET value = REPLACE(value, '5', '10')")
	check := func(want string) history.Survey {
		t.Helper()
		survey, err := w.Survey(ctx, time.Time{})
		must(t, err)
		var got []string
		for _, item := range survey.Items {
			got = append(got, fmt.Sprint(item.Kind, " ", item.Key, " ", item.Changes, item.Owners, item.Net, item.Operation != 0, item.Findings))
		}
		testkit.Equal(t, "items", strings.Join(got, "|"), want)
		return survey
	}
	survey := check("client pop.coins 30 30 150 false [30 values were doubled; at this time of day the most was about 0]")
	undo := w.begin("gm")
	w.undoAs(undo, survey.Items[0].Findings[0].Filter, plain)
	check("client pop.coins 30 30 150 false []|client pop.coins 30 30 -150 true []")
	w.undo(history.Filter{Operation: undo.ID}, plain)
	check("client pop.coins 30 30 150 false []|client pop.coins 30 30 -150 true []|client pop.coins 30 30 150 true []")

	_, err := w.Survey(ctx, w.now().Add(time.Hour))
	testkit.Is(t, err, history.ErrInvalid)
	must(t, w.Disable(ctx))
	_, err = w.Survey(ctx, time.Time{})
	testkit.Is(t, err, history.ErrNotCovered)
	must(t, w.Enable(ctx))
	w.Do("UPDATE databucket_history SET old_value = 1 WHERE id < -1 AND old_value = 0 AND new_value IS NULL")
	survey, err = w.Survey(ctx, time.Time{})
	must(t, err)
	testkit.Equal(t, "days that lie in a gap", survey.Days, 0)
}

func TestPurgesRaiseNoAlarmAndHideNone(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, buckettest.DSN(t)), t.Context()
	cooldowns := func(digits int) {
		w.Do("INSERT INTO data_buckets (`key`, value, expires, character_id) SELECT 'cooldown', 1, 5, n + 1 FROM " + testkit.Numbers(digits))
		w.Do("DELETE FROM databucket_history WHERE `key` = 'cooldown' AND old_expires IS NULL")
	}
	purge := func() {
		_, err := w.store.Purge(ctx)
		must(t, err)
	}
	w.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT 'tokens', 10, n + 1 FROM " + testkit.Numbers(2) + " WHERE n < 30")
	w.Do("UPDATE databucket_history SET at = at - INTERVAL 30 HOUR WHERE id > 0")
	cooldowns(3) // far more than an earlier day's first sample has
	purge()
	w.Do("UPDATE databucket_history SET at = at - INTERVAL 1470 MINUTE WHERE `key` = 'cooldown'")

	cooldowns(2)
	for id := range uint64(30) { // a claim first deletes the expired row
		_, err := w.store.SetIfAbsent(ctx, databucket.Client(id+1), "cooldown", "1")
		must(t, err)
	}
	purge()
	w.Do("UPDATE data_buckets SET value = 20 WHERE `key` = 'tokens'")
	survey, err := w.Survey(ctx, time.Time{})
	must(t, err)
	var got []string
	for _, item := range survey.Items {
		got = append(got, fmt.Sprint(item.Key, " ", item.Changes, item.Findings))
	}
	testkit.Equal(t, "items", strings.Join(got, "|"), "tokens 30 [30 values were doubled; at this time of day the most was about 0]|cooldown 30 []")
}
