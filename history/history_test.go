package history_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var (
	must       = testkit.Must
	alice, bob = databucket.Client(42), databucket.Client(43)
)

const patience = time.Minute

// A world has history enabled, a store, and plain SQL.
type world struct {
	*history.History
	testkit.DB
	t     *testing.T
	store *databucket.Store
}

func open(t *testing.T, dsn string) *history.History {
	t.Helper()
	h, err := history.Open(t.Context(), dsn, patience)
	must(t, err)
	t.Cleanup(func() { must(t, h.Close()) })
	return h
}

func newWorld(t *testing.T, dsn string) world {
	t.Helper()
	w := connect(t, dsn)
	must(t, w.Enable(t.Context()))
	return w
}

// connect is newWorld without enabling.
func connect(t *testing.T, dsn string) world {
	t.Helper()
	store, err := databucket.Open(t.Context(), dsn, databucket.WithRefreshInterval(0), databucket.WithLogger(nil), databucket.WithTimeout(patience))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return world{open(t, dsn), testkit.Connect(t, dsn), t, store}
}

func (w world) set(scope databucket.Scope, key, value string) {
	w.t.Helper()
	must(w.t, w.store.Set(w.t.Context(), scope, key, value))
}

func (w world) now() time.Time {
	w.t.Helper()
	now, err := w.Now(w.t.Context())
	must(w.t, err)
	return now
}

func show(s history.State) string {
	switch {
	case !s.Exists:
		return "-"
	case s.Expires.IsZero():
		return s.Value
	}
	return fmt.Sprint(s.Value, "@", s.Expires.Unix())
}

func (w world) log(f history.Filter) string {
	w.t.Helper()
	var lines []string
	for r, err := range w.Log(w.t.Context(), f) {
		must(w.t, err)
		lines = append(lines, fmt.Sprint(r.Scope, " ", r.Key, " ", show(r.Old), ">", show(r.New)))
	}
	return strings.Join(lines, ", ")
}

// restore returns the buckets that were left. Between the preview and the writes it calls meanwhile.
func (w world) restore(f history.Filter, until time.Time, meanwhile func()) (left []string, err error) {
	r, err := w.Preview(w.t.Context(), f, until, func(c history.Change) error {
		if c.Left {
			left = append(left, c.Scope.String()+" "+c.Key)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	meanwhile()
	err = r.ApplyAs(w.t.Context(), history.Operation{}, func(scope databucket.Scope, key string, restored bool) {
		if !restored {
			left = append(left, scope.String()+" "+key)
		}
	})
	return left, errors.Join(err, r.Close())
}

func (w world) refuses(at time.Time, why string) {
	w.t.Helper()
	_, err := w.restore(history.Filter{Since: at}, time.Time{}, func() {})
	testkit.Is(w.t, err, history.ErrNotCovered, why)
	_, err = w.PlanUndo(w.t.Context(), history.Filter{Since: at}, plain)
	testkit.Is(w.t, err, history.ErrNotCovered)
}

func (w world) rows() string {
	return w.Text("SELECT `key`, COALESCE(value, ''), COALESCE(expires, 0), account_id, character_id, bot_id, zone_id, instance_id FROM data_buckets " +
		"WHERE COALESCE(expires, 0) NOT BETWEEN 1 AND 1000 ORDER BY `key`, 4, 5, 6, 7, 8")
}

func TestWhatIsRecorded(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, testkit.WithParams(buckettest.DSN(t), "time_zone=%27%2B05:30%27")), t.Context()
	before := w.now()
	w.set(alice, "k", "a")
	w.set(alice, "k", "a")
	w.set(alice, "K", "A")
	w.Do("UPDATE data_buckets SET value = 'A ', expires = 4000000000")
	w.Do("UPDATE data_buckets SET expires = 4000000001")
	w.Do("UPDATE data_buckets SET character_id = 43")
	w.Do("UPDATE data_buckets SET `key` = 'K'")
	testkit.Fails(t, w.store.Transact(ctx, func(tx *databucket.Tx) error { return errors.Join(tx.Set(alice, "never", "1"), errors.New("no")) }))
	must(t, w.store.Transact(ctx, func(tx *databucket.Tx) error {
		_, _, err := tx.Get(alice, "only read")
		_, deleted := tx.Delete(bob, "k")
		return errors.Join(err, deleted, tx.Set(alice, "new", ""))
	}))
	const v = "A @4000000001"
	testkit.Equal(t, "log", w.log(history.Filter{}), "client:42 k ->a, client:42 k a>A, client:42 k A>A @4000000000, client:42 k A @4000000000>"+v+
		", client:42 k "+v+">-, client:43 k ->"+v+", client:43 k "+v+">-, client:43 K ->"+v+", client:43 K "+v+">-, client:42 new ->")
	testkit.Equal(t, "by key", strings.Count(w.log(history.Filter{Scope: bob, Key: "k"}), ">"), 4)
	testkit.Equal(t, "of bots", w.log(history.Filter{Kind: databucket.KindBot}), "")
	testkit.Equal(t, "since", w.log(history.Filter{Since: w.now()}), "")
	for r, err := range w.Log(ctx, history.Filter{Since: before}) {
		must(t, err)
		testkit.Equal(t, "who", r.Who, w.Text("SELECT USER()"))
		testkit.Equal(t, "in UTC", r.At.After(before) && time.Since(r.At).Abs() < 10*time.Minute, true)
	}
}

// The model is the table itself, as it stood at each moment.
func TestRestoresToAnyMoment(t *testing.T) {
	t.Parallel()
	scopes := []databucket.Scope{databucket.Global(), alice, bob, databucket.Bot(1), databucket.Account(1), databucket.Zone(1, 2)}
	keys := []string{"a", "A", "é", "e", "it's", "row"}
	for seed, collation := range []string{"utf8mb4_general_ci", "utf8mb4_general_ci", "utf8mb4_bin", "latin1_swedish_ci"} {
		dsn := buckettest.DSN(t)
		charset, _, _ := strings.Cut(collation, "_")
		testkit.Connect(t, dsn).Do("ALTER TABLE data_buckets CONVERT TO CHARACTER SET " + charset + " COLLATE " + collation)
		w, ctx, random := newWorld(t, dsn), t.Context(), rand.New(rand.NewPCG(uint64(seed), 0))
		moments, states := []time.Time{w.now()}, []string{""}
		for step := range 250 {
			scope, key := scopes[random.IntN(len(scopes))], keys[random.IntN(len(keys))]
			value, expires := []string{"", "1", "x", "X", "x ", "ü\\"}[random.IntN(6)], []int64{0, 0, 5, 4e9}[random.IntN(4)]
			id := "0" + w.Text("SELECT id FROM data_buckets ORDER BY CRC32(id + ?) LIMIT 1", step)
			var err error
			switch random.IntN(11) {
			case 0, 1:
				err = w.store.Set(ctx, scope, key, value)
			case 2:
				err = w.store.SetMany(ctx, scope, map[string]string{key: value, "tree." + key: value})
			case 3:
				_, err = w.store.Delete(ctx, scope, key)
			case 4:
				_, err = w.store.Incr(ctx, scope, "n", 1)
			case 5: // the C++ server inserts, and then updates every column by id
				w.Do("INSERT IGNORE INTO data_buckets (`key`, value, expires, character_id) VALUES (?, NULLIF(?, ''), ?, 42)", key, value, expires)
			case 6:
				w.Do("UPDATE data_buckets SET `key` = `key`, value = ?, expires = ? WHERE id = "+id+" AND `key` NOT IN ('n', 'tree')", value, expires)
			case 7:
				w.Do("UPDATE IGNORE data_buckets SET `key` = ?, character_id = IF(character_id, 43, 0) WHERE id = "+id, key)
			case 8:
				w.Do("DELETE FROM data_buckets WHERE expires BETWEEN 1 AND 1000 OR id = " + id)
			default:
				i := random.IntN(len(moments))
				var left []string
				left, err = w.restore(history.Filter{Since: moments[i]}, time.Time{}, func() {})
				testkit.Equal(t, fmt.Sprint("seed ", seed, ", step ", step, ": rows"), w.rows()+strings.Join(left, ""), states[i])
			}
			must(t, err)
			moments, states = append(moments, w.now()), append(states, w.rows())
		}
	}
}

func TestRestoreOfAWindow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	for id := range uint64(5) {
		w.set(databucket.Client(id+1), "tokens", "10")
	}
	w.set(databucket.Bot(1), "tokens", "10")
	from := w.now()
	w.Do("UPDATE data_buckets SET value = value * 2 WHERE character_id <> 5")
	w.set(databucket.Client(1), "other", "1")
	until := w.now()
	w.set(databucket.Client(2), "tokens", "21")
	w.set(databucket.Client(5), "tokens", "11")

	left, err := w.restore(history.Filter{Kind: databucket.KindClient, Key: "TOKENS", Since: from}, until, func() { w.set(databucket.Client(3), "tokens", "22") })
	must(t, err)
	testkit.Equal(t, "left", fmt.Sprint(left), "[client:2 tokens client:3 tokens]")
	testkit.Equal(t, "values", w.Text("SELECT GROUP_CONCAT(value ORDER BY id) FROM data_buckets"), "10,21,22,10,11,20,1")
}

// fillTwoTransactions gives each of two clients more buckets than a transaction takes, and the second one z as its last.
func (w world) fillTwoTransactions() {
	for _, id := range []int{42, 43} {
		w.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT n, '1', ? FROM "+testkit.Numbers(3)+" WHERE n < 250", id)
	}
	w.set(bob, "z", "1")
}

func TestRestoreIsAllOrNothingForAnOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	from := w.now()
	w.fillTwoTransactions()
	w.Do("CREATE TRIGGER guard BEFORE DELETE ON data_buckets FOR EACH ROW IF OLD.character_id = 43 AND OLD.`key` = 'z' THEN SIGNAL SQLSTATE '45000'; END IF")
	_, err := w.restore(history.Filter{Since: from}, time.Time{}, func() {})
	testkit.Fails(t, err, "1644")
	testkit.Equal(t, "rows", w.Text("SELECT character_id, COUNT(*) FROM data_buckets GROUP BY 1"), "43|251")
}

func TestGapsAreRefusedAndStopNoWrite(t *testing.T) {
	t.Parallel()
	for why, damage := range map[string]func(w world){
		"not enabled":               func(w world) { must(w.t, errors.Join(w.Disable(w.t.Context()), w.Disable(w.t.Context()))) },
		"is missing":                func(w world) { w.Do("DROP TABLE databucket_history") },
		"was emptied":               func(w world) { w.Do("TRUNCATE databucket_history") },
		"databucket_history_update": func(w world) { w.Do("DROP TRIGGER databucket_history_update") },
	} {
		w := newWorld(t, buckettest.DSN(t))
		start := w.now()
		must(t, w.Enable(t.Context()))
		w.refuses(start.Add(-time.Minute), "only since")
		w.refuses(start.Add(time.Hour), "future")
		_, err := w.restore(history.Filter{Since: start}, time.Time{}, func() {})
		must(t, err)

		damage(w)
		w.set(alice, "k", "1")
		w.set(alice, "k", "2")
		w.Do("DELETE FROM data_buckets")
		w.refuses(start, why)
		must(t, w.Enable(t.Context()))
		w.refuses(start, "only since")
		again := w.now()
		w.set(bob, "k", "1")
		testkit.Equal(t, "log", w.log(history.Filter{Since: again}), "client:43 k ->1")
	}
}

func TestGapsAreShownWhereTheyLie(t *testing.T) {
	t.Parallel()
	w, ctx := connect(t, buckettest.DSN(t)), t.Context()
	// check spells the order of the records' keys, and of the two ends of each gap.
	check := func(want string) {
		t.Helper()
		gaps, err := w.Gaps(ctx)
		must(t, err)
		var got string
		for _, r := range w.records(history.Filter{}) {
			for ; len(gaps) > 0 && !gaps[0].To.IsZero() && gaps[0].To.Before(r.At); gaps = gaps[1:] {
				got += ")"
			}
			if len(gaps) > 0 && gaps[0].From.Before(r.At) && strings.Count(got, "(") == strings.Count(got, ")") {
				got += "("
			}
			if got += r.Key; len(gaps) > 0 && gaps[0].From.Equal(r.At) {
				got += "("
			}
		}
		testkit.Equal(t, "timeline", fmt.Sprint(got, " and ", len(gaps)), want)
	}
	gaps, err := w.Gaps(ctx)
	must(t, err)
	testkit.Equal(t, "never enabled", len(gaps), 0)
	_, _, err = w.Page(ctx, history.Filter{}, 0, 1)
	testkit.Is(t, err, history.ErrNeverEnabled)

	must(t, w.Enable(ctx))
	w.put("a", "1")
	check("a and 0")
	for _, key := range []string{"b", "c"} {
		must(t, w.Disable(ctx))
		w.put("unseen", key)
		must(t, w.Enable(ctx))
		w.put(key, "1")
	}
	check("a()b()c and 0")
	must(t, w.Disable(ctx))
	check("a()b()c( and 1")
	must(t, w.Enable(ctx))
	w.put("d", "1")
	w.Do("DELETE FROM databucket_history WHERE id < -1") // as an earlier release left it
	check("abc()d and 0")
	w.Do("DROP TRIGGER databucket_history_update")
	w.put("e", "1")
	must(t, w.Enable(ctx))
	w.put("f", "1")
	check("abc()(de)f and 0")

	cutoff := w.now()
	_, err = w.Prune(ctx, cutoff, nil)
	must(t, err)
	check(" and 0")
	_, err = w.PlanUndo(ctx, history.Filter{Since: cutoff.Add(-time.Microsecond)}, plain)
	covered, ok := errors.AsType[*history.CoverageError](err)
	testkit.Equal(t, "the error has the earliest time", ok && covered.Since.Equal(cutoff), true)
}

func TestEnablingGivesWayToTheGame(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	must(t, w.Disable(t.Context()))
	must(t, w.store.Transact(t.Context(), func(tx *databucket.Tx) error {
		_, _, err := tx.Get(alice, "k")
		testkit.Fails(t, w.Enable(t.Context()), "try again")
		return err
	}))
	must(t, w.Enable(t.Context()))
}

func TestPrune(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	start := w.now()
	w.Do("INSERT INTO data_buckets (`key`) SELECT n FROM " + testkit.Numbers(4) + " WHERE n < 1200")
	cutoff := w.now()
	w.set(alice, "k", "1")
	testkit.Equal(t, "three pages", strings.Count(w.log(history.Filter{}), ">"), 1201)
	n, err := w.Count(t.Context(), cutoff)
	must(t, err)
	var steps []int64
	deleted, err := w.Prune(t.Context(), cutoff, func(n int64) { steps = append(steps, n) })
	must(t, err)
	testkit.Equal(t, "steps", fmt.Sprint(n, deleted, steps), "1200 1200 [500 1000 1200]")
	testkit.Equal(t, "log", w.log(history.Filter{}), "client:42 k ->1")
	w.refuses(start, "pruned")
	_, err = w.restore(history.Filter{Since: cutoff}, time.Time{}, func() {})
	must(t, err)
}

func TestFollowMissesNoLateCommit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	w.set(alice, "k", "0")
	slow, err := w.BeginTx(t.Context(), nil)
	must(t, err)
	_, err = slow.ExecContext(t.Context(), "INSERT INTO data_buckets (`key`, value, character_id) VALUES ('slow', 'late', 42)")
	must(t, err)
	var seen []string
	round := 0
	err = w.Follow(t.Context(), history.Filter{Scope: alice}, func(r history.Record) error {
		seen = append(seen, r.New.Value)
		return nil
	}, func() error {
		round++
		w.set(alice, "k", strconv.Itoa(round))
		w.set(bob, "k", strconv.Itoa(round))
		return map[int]func() error{1: t.Context().Err, 2: slow.Commit, 3: func() error { return context.Canceled }}[round]()
	})
	testkit.Is(t, err, context.Canceled)
	testkit.Equal(t, "seen", fmt.Sprint(seen), "[0 1 late 2]")
}

func TestPrivilegesAndDefiners(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, testkit.Private(t, "--log-bin=binlog", "--server-id=1")), t.Context()
	must(t, w.Disable(ctx))
	w.Do("DROP TABLE databucket_history")
	const gm = "gm@'127.0.0.1'"
	w.Do("CREATE USER " + gm + " IDENTIFIED BY 'secret'")
	w.Do("GRANT SELECT ON data_buckets TO " + gm)
	h := open(t, "gm:secret"+w.DSN[strings.LastIndex(w.DSN, "@"):])
	testkit.Fails(t, h.Enable(ctx), "GRANT CREATE, SELECT, INSERT, UPDATE, DELETE ON databucket_history")
	w.Do("GRANT CREATE, SELECT, INSERT, UPDATE, DELETE ON databucket_history TO " + gm)
	testkit.Fails(t, h.Enable(ctx), "GRANT S")
	w.Do("GRANT TRIGGER ON data_buckets TO " + gm)
	testkit.Fails(t, h.Enable(ctx), "log_bin_trust_function_creators")
	w.Do("SET GLOBAL log_bin_trust_function_creators = 1")
	must(t, h.Enable(ctx))
	w.set(alice, "k", "1")

	w.Do("REVOKE INSERT ON databucket_history FROM " + gm)
	w.set(alice, "k", "2")
	w.Do("DROP USER " + gm)
	status, err := w.Status(ctx)
	must(t, err)
	testkit.Contains(t, fmt.Sprint(status.Problems), "definer, gm@127.0.0.1, is missing")
	must(t, w.Enable(ctx))
	w.set(alice, "k", "3")
	testkit.Equal(t, "log", w.log(history.Filter{}), "client:42 k ->1, client:42 k 2>3")
}
