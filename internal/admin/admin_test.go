package admin

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type fixture struct {
	*Admin
	sql testkit.DB
	t   *testing.T
}

// newFixture runs some statements, and then opens the database.
func newFixture(t *testing.T, statements ...string) fixture {
	db := testkit.Connect(t, buckettest.DSN(t))
	for _, statement := range statements {
		db.Do(statement)
	}
	a, err := Dial(t.Context(), Config{DSN: db.DSN, Timeout: time.Minute})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, a.Close()) })
	return fixture{a, db, t}
}

func (f fixture) keep(plan *Plan, err error) *Plan {
	f.t.Helper()
	testkit.Must(f.t, err)
	f.t.Cleanup(func() { testkit.Must(f.t, plan.Close()) })
	return plan
}

// apply returns the counts, and a line for each change that was left.
func (f fixture) apply(plan *Plan) string {
	f.t.Helper()
	var left string
	r, err := plan.Apply(f.t.Context(), Label{}, nil, func(c Change) { left += fmt.Sprintf("\n%s %s=%s: %s", c.Scope, c.Key, c.Now.Value, c.Left) })
	testkit.Must(f.t, err)
	return fmt.Sprintf("%d written, %d deleted, %d left", r.Written, r.Deleted, r.Left) + left
}

func (f fixture) rows() string {
	return f.sql.Text("SELECT GROUP_CONCAT(`key`, '=', value ORDER BY id SEPARATOR ' ') FROM data_buckets")
}

func value(text string) State { return State{Exists: true, Value: text} }

func TestPagesHaveEachBucketOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE bot_data (bot_id int PRIMARY KEY, name text, owner_id int)", "INSERT INTO bot_data VALUES (1, 'B', 1)",
		"INSERT INTO data_buckets (`key`, value, character_id, bot_id, zone_id, instance_id, expires) VALUES ('k', 'a', 2, 0, 0, 0, 0), ('k', 'b', 1, 0, 0, 0, 0), "+
			"('J', 'c', 1, 0, 0, 0, 0), ('k', 'd', 0, 1, 0, 0, 0), ('k', 'e', 0, 0, 9, 2, 0), ('k', 'f', 0, 0, 9, 1, 0), ('k', 'g', 0, 0, 0, 0, 0), ('x_1', 'h', 0, 0, 0, 0, 0), "+
			"('1-x', 'i', 0, 0, 0, 0, 0), ('11-x', 'j', 0, 0, 0, 0, 0), ('1x', 'l', 0, 0, 0, 0, 0), ('k', 'odd', 3, 3, 0, 0, 0), ('1-y', NULL, 0, 0, 0, 0, 1)")
	player, err := f.Resolve(t.Context(), "player:1")
	testkit.Must(t, err)
	for want, q := range map[string]Query{
		"abcdefghijl!": {}, "gbadfe": {Key: "K"}, "cb": {Target: One(databucket.Client(1))}, "cbdih": {Target: player.Shown()},
		"bd": {Target: player, Key: "k"}, "ijl": {Prefix: "1"}, "hijl!": {Contains: "X"},
	} {
		for limit := 1; limit <= 4; limit++ {
			var got string
			for cursor := ""; ; {
				page, err := f.Page(t.Context(), q, cursor, limit)
				testkit.Must(t, err)
				for _, b := range page.Buckets {
					got += b.Value
				}
				got += strings.Repeat("!", len(page.Odd))
				n := len(page.Buckets) + len(page.Odd)
				if cursor = page.Next; n == 0 || n > limit || cursor != "" && n < limit {
					t.Fatalf("a page of %d with a limit of %d", n, limit)
				}
				if cursor == "" {
					break
				}
			}
			testkit.Equal(t, fmt.Sprint("pages of ", limit), got, want)
		}
	}
	_, err = f.Page(t.Context(), Query{}, "nonsense", 1)
	testkit.Fails(t, err, "no cursor")
}

func TestAPlanWritesOnlyWhatItsPreviewSaw(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "INSERT INTO data_buckets (`key`, value, expires) VALUES ('a', '1', 4000000000), ('b', '1', 0), ('c', '1', 0), ('d', '1', 0), "+
		`('pop', '{"air":"0","fire":"0"}', 0), ('held', NULL, 1), ('text', 'x', 0)`)
	g := databucket.Global()
	plan := f.keep(f.PlanEdits(t.Context(),
		Edit{Scope: g, Key: "A", New: value("2"), KeepExpiry: true, Was: &State{Exists: true, Value: "1", Expires: time.Unix(4000000000, 0)}},
		Edit{Scope: g, Key: "b", New: value("2"), Was: new(value("0"))},
		Edit{Scope: g, Key: "c", New: value("2")},
		Edit{Scope: g, Key: "d"},
		Edit{Scope: g, Key: "pop.air", Nested: true, New: value("1")},
		Edit{Scope: g, Key: "held", New: value("2"), Was: &State{}},
		Edit{Scope: g, Key: "text.path", Nested: true, New: value("2")},
		Edit{Scope: g, Key: "new", New: value("2")}))
	var preview []string
	for c, err := range plan.Changes() {
		testkit.Must(t, err)
		preview = append(preview, fmt.Sprint(c.Key, ":", c.Now.Value, ">", c.New.Value, c.Left != ""))
	}
	testkit.Equal(t, "preview", strings.Join(preview, " "), "A:1>2false b:1>2true c:1>2false d:1>false pop.air:0>1false held:>2false text.path:>2true new:>2false")

	f.sql.Do("UPDATE data_buckets SET value = '9' WHERE `key` IN ('c', 'd')")
	f.sql.Do("UPDATE data_buckets SET value = '{\"air\":\"0\",\"fire\":\"1\"}' WHERE `key` = 'pop'")
	f.sql.Do("INSERT INTO data_buckets (`key`, value) VALUES ('NEW', '9')")
	testkit.Contains(t, f.apply(plan), "3 written, 0 deleted, 5 left", "c=9: "+ChangedSince, "d=9: "+ChangedSince, "new=9: "+ChangedSince)
	testkit.Equal(t, "rows", f.rows(), `a=2 b=1 c=9 d=9 pop={"air":"1","fire":"1"} held=2 text=x NEW=9`)
	testkit.Equal(t, "expiry", f.sql.Text("SELECT expires FROM data_buckets WHERE id = 1"), "4000000000")
	_, err := plan.Apply(t.Context(), Label{}, nil, nil)
	testkit.Fails(t, err, "applied already")
}

func TestKeysThatOnlyTheServerHoldsEqual(t *testing.T) {
	t.Parallel()
	for _, collation := range []string{"utf8mb4 COLLATE utf8mb4_general_ci", "latin1 COLLATE latin1_swedish_ci", "utf8mb3 COLLATE utf8mb3_unicode_ci", "utf8mb4 COLLATE utf8mb4_bin"} {
		f := newFixture(t, "ALTER TABLE data_buckets CONVERT TO CHARACTER SET "+collation)
		f.apply(f.keep(f.PlanImport(t.Context(), strings.NewReader("scope,key,value\nglobal,é,1\nglobal,e,2\n"), ImportOptions{CSV: true}, nil)))
		want := "é=1"
		if strings.HasSuffix(collation, "_bin") {
			want += " e=2"
		}
		testkit.Equal(t, collation, f.rows(), want)
		f.apply(f.keep(f.PlanImport(t.Context(), strings.NewReader("scope,key,value\nglobal,e,3\n"), ImportOptions{CSV: true, Replace: true}, nil)))
		testkit.Equal(t, collation, f.sql.Text("SELECT value FROM data_buckets"), "3")
	}
}

func TestAnOrphanWhoseOwnerReturnsIsSpared(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE character_data (id int PRIMARY KEY, name text)", "INSERT INTO character_data VALUES (1, 'A')",
		"INSERT INTO data_buckets (`key`, value, character_id) VALUES ('k', '2', 2), ('k', '3', 3)")
	plan := f.keep(f.PlanOrphans(t.Context(), nil))
	f.sql.Do("INSERT INTO character_data VALUES (3, 'Back')")
	testkit.Contains(t, f.apply(plan), "1 deleted, 1 left")
	testkit.Equal(t, "rows", f.rows(), "k=3")
}

func TestOperationsAtOnceKeepTheirOwnLabels(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	h, err := f.OpenHistory(t.Context())
	testkit.Must(t, err)
	testkit.Must(t, h.Enable(t.Context()))
	var group sync.WaitGroup
	for id := uint64(1); id <= 6; id++ {
		plan := f.keep(f.PlanEdits(t.Context(), Edit{Scope: databucket.Client(id), Key: "k", New: value("v")}))
		group.Go(func() {
			if r, err := plan.Apply(t.Context(), Label{Author: fmt.Sprint("gm", id)}, nil, nil); err != nil || r.Operation == 0 {
				t.Errorf("operation %d: %v", r.Operation, err)
			}
		})
	}
	group.Wait()
	testkit.Must(t, f.store.Set(t.Context(), databucket.Client(7), "k", "v"))
	var got []string
	for id := uint64(1); id <= 7; id++ {
		for r, err := range h.Log(t.Context(), One(databucket.Client(id)).Filter()) {
			testkit.Must(t, err)
			got = append(got, r.Author)
		}
	}
	testkit.Equal(t, "authors", strings.Join(got, ","), "gm1,gm2,gm3,gm4,gm5,gm6,")
}

func TestOneOwnersExportReadsOnlyItsRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "INSERT INTO data_buckets (`key`, value, character_id) SELECT CONCAT('k', n % 10), '', 1 + n DIV 10 FROM "+testkit.Numbers(4), "ANALYZE TABLE data_buckets")
	s := snapshotSections(One(databucket.Client(43)))[0]
	testkit.Contains(t, f.sql.Text("EXPLAIN FORMAT=TRADITIONAL SELECT * FROM data_buckets WHERE "+s.Where+" ORDER BY id"), "|ref|", "|idx_character_expires|")
	done, err := f.Export(t.Context(), One(databucket.Client(43)), func(databucket.Bucket) error { return nil }, nil)
	testkit.Must(t, err)
	testkit.Equal(t, "export", done, Exported{Buckets: 10})
}

func TestErasingAlsoTakesWhatCameAfterThePreview(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "INSERT INTO data_buckets (`key`, value, character_id) VALUES ('a', '1', 1), ('a', '2', 2)")
	target, err := f.Resolve(t.Context(), "player:1")
	testkit.Must(t, err)
	e, err := f.PlanErasure(t.Context(), target, nil)
	testkit.Must(t, err)
	f.keep(e, nil)
	f.sql.Do("INSERT INTO data_buckets (`key`, value, character_id) VALUES ('later', '1', 1)")
	done, err := e.Apply(t.Context(), Label{}, nil, nil)
	testkit.Must(t, err)
	testkit.Equal(t, "erased", done, Result{Deleted: 2})
	testkit.Equal(t, "rows", f.rows(), "a=2")
}

func TestAnInstanceLeavesNoRow(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "INSERT INTO data_buckets (`key`, value, character_id, instance_id) VALUES ('no zone', '', 1, 5), ('other', '', 1, 0)")
	testkit.Equal(t, "result", f.apply(f.keep(f.PlanDelete(t.Context(), Deletion{Instance: 5}, nil))), "0 written, 1 deleted, 0 left")
	testkit.Equal(t, "rows", f.rows(), "other=")
}

// With only the key's part of the index, a change to one owner would wait for every holder of that key.
func TestAPlanLocksOnlyItsOwnRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "INSERT INTO data_buckets (`key`, value, character_id) SELECT 'k', '0', n + 1 FROM "+testkit.Numbers(2))
	zone, err := f.sql.BeginTx(t.Context(), nil)
	testkit.Must(t, err)
	_, err = zone.ExecContext(t.Context(), "DELETE FROM data_buckets WHERE `key` = 'k' AND "+One(databucket.Client(50)).Where())
	testkit.Must(t, err)
	plan := f.keep(f.PlanEdits(t.Context(), Edit{Scope: databucket.Client(2), Key: "k"}, Edit{Scope: databucket.Client(99), Key: "k", New: value("1")},
		Edit{Scope: databucket.Account(1<<64 - 1), Key: "k", New: value("1")}))
	testkit.Equal(t, "result", f.apply(plan), "2 written, 1 deleted, 0 left")
	testkit.Must(t, zone.Rollback())
}

// Given most of a small table's ids, a server would rather scan it.
func TestAPlanOnASmallTableWaitsForNoOtherOwner(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "INSERT INTO data_buckets (`key`, value, character_id) VALUES ('a', '1', 1), ('b', '1', 1), ('c', '1', 1), ('a', '1', 2), (NULL, '1', 1)",
		"INSERT INTO databucket_holds (kind, owner, token) VALUES ('client', 1, 1), ('client', 2, 1), ('bot', 1, 1), ('bot', 2, 1), ('bot', 3, 1)",
		"CREATE TABLE bot_data (bot_id int PRIMARY KEY, owner_id int)", "INSERT INTO bot_data VALUES (1, 1), (2, 1), (3, 1)")
	zone, err := f.sql.BeginTx(t.Context(), nil)
	testkit.Must(t, err)
	for _, statement := range []string{"UPDATE data_buckets SET value = '2' WHERE id = 4", "UPDATE databucket_holds SET writes = 1 WHERE kind = 'client' AND owner = 2"} {
		_, err = zone.ExecContext(t.Context(), statement)
		testkit.Must(t, err)
	}
	sheet := strings.NewReader("scope,key,value\nclient:1,a,3\nclient:1,b,3\nclient:1,c,3\n")
	testkit.Equal(t, "import", f.apply(f.keep(f.PlanImport(t.Context(), sheet, ImportOptions{CSV: true, Overwrite: true}, nil))), "3 written, 0 deleted, 0 left")
	target, err := f.Resolve(t.Context(), "player:1")
	testkit.Must(t, err)
	e, err := f.PlanErasure(t.Context(), target, nil)
	testkit.Must(t, err)
	f.keep(e, nil)
	done, err := e.Apply(t.Context(), Label{}, nil, nil)
	testkit.Must(t, err)
	testkit.Equal(t, "erased", done, Result{Deleted: 4, Holds: 4})
	testkit.Must(t, zone.Rollback())
}

func TestASheetWithNoCheckNeverChangesAnExpiry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "INSERT INTO data_buckets (`key`, value, expires) VALUES ('a', '1', 4000000009), ('b', '1', 4000000009), ('c', '1', 4000000009)")
	sheet := "scope,key,value,expires,was\nglobal,a,2,4000000000,1\nglobal,b,1,1000000000,1\nglobal,c,2,4000000009,1\nglobal,added,2,1000000000,\nglobal,d,5,0,5\n"
	plan := f.keep(f.PlanImport(t.Context(), strings.NewReader(sheet), ImportOptions{CSV: true}, nil))
	testkit.Contains(t, strings.Join(plan.Warnings, "\n"), `in 1 row ("d") the value equals its was`)
	testkit.Equal(t, "result", f.apply(plan), "2 written, 0 deleted, 2 left")
	testkit.Equal(t, "expired", plan.Expired, 1)
	testkit.Equal(t, "rows", f.sql.Text("SELECT GROUP_CONCAT(value ORDER BY id), MIN(expires), MAX(expires) FROM data_buckets"), "2,1,2|4000000009|4000000009")
}

func TestAnEditIsLeftIfOnlyTheExpiryChanged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "INSERT INTO data_buckets (`key`, value, expires) VALUES ('k', '1', 4000000000), ('pop', '{\"a\":\"1\"}', 4000000000)")
	var edits []Edit
	for _, key := range []string{"k", "pop.a"} {
		was, err := f.Lookup(t.Context(), databucket.Global(), key, true)
		testkit.Must(t, err)
		edits = append(edits, Edit{Scope: databucket.Global(), Key: key, Nested: true, New: value("2"), KeepExpiry: true, Was: &was})
	}
	early := f.keep(f.PlanEdits(t.Context(), edits...))
	testkit.Equal(t, "writes", early.Total(), 2)
	f.sql.Do("UPDATE data_buckets SET expires = 4000000001")
	testkit.Equal(t, "left at the preview", f.keep(f.PlanEdits(t.Context(), edits...)).Left, 2)
	testkit.Contains(t, f.apply(early), "0 written, 0 deleted, 2 left", Conflict)
}

func TestAnIncrementAddsToWhatIsThereWhenItIsApplied(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "INSERT INTO data_buckets (`key`, value) VALUES ('pop', '{\"n\":1}')")
	plan := f.keep(f.PlanEdits(t.Context(), Edit{Scope: databucket.Global(), Key: "pop.n", Nested: true, Add: new(int64(5))}))
	f.sql.Do(`UPDATE data_buckets SET value = '{"n":10}'`)
	done, err := plan.Apply(t.Context(), Label{}, nil, nil)
	testkit.Must(t, err)
	testkit.Equal(t, "sum and row", done.Value+" "+f.rows(), `15 pop={"n":15}`)
}

func TestOnlyWhatIsNeededIsDialled(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, err := f.Resolve(t.Context(), "player:1")
	testkit.Must(t, err)
	testkit.Equal(t, "a store is open", f.store != nil, false)
	f.keep(f.PlanEdits(t.Context(), Edit{Scope: databucket.Global(), Key: "k", New: value("1")}))
	testkit.Equal(t, "history is open", f.history != nil, false)
}

func TestRefusalsAreToldFromFailures(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, err := f.PlanRestore(t.Context(), Restoring{At: time.Now()}, nil)
	r, refused := errors.AsType[*Refusal](err)
	testkit.Equal(t, "a restore with history off is refused", refused && !strings.Contains(r.Error(), "history: "), true)
	f.sql.Do("DROP TABLE data_buckets")
	_, err = f.PlanDelete(t.Context(), Deletion{}, nil)
	_, refused = errors.AsType[*Refusal](err)
	testkit.Equal(t, "a lost table is a failure", err != nil && !refused, true)
}

func TestANewKeyWaitsForAZoneThatFoundItAbsent(t *testing.T) {
	t.Parallel()
	client := databucket.Client(1)
	for why, makePlan := range map[string]func(fixture) (*Plan, error){
		ChangedSince: func(f fixture) (*Plan, error) {
			return f.PlanEdits(t.Context(), Edit{Scope: client, Key: "reward", New: value("ours")})
		},
		KeyTaken: func(f fixture) (*Plan, error) {
			return f.PlanRenameKey(t.Context(), Holders{Target: One(client), Key: "old"}, "reward", nil)
		},
	} {
		f := newFixture(t, "INSERT INTO data_buckets (`key`, value, character_id) VALUES ('old', 'ours', 1)")
		plan, result := f.keep(makePlan(f)), make(chan string, 1)
		testkit.Must(t, f.store.Transact(t.Context(), func(tx *databucket.Tx) error {
			if _, _, err := tx.Get(client, "reward"); err != nil {
				return err
			}
			go func() { result <- f.apply(plan) }()
			testkit.Await(t, "the plan's write", func() bool {
				return f.sql.Text("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info REGEXP '^(INSERT|UPDATE).*databucket_locks'") == "1"
			})
			return tx.Set(client, "reward", "the zone's")
		}))
		testkit.Contains(t, testkit.Receive(t, "the result", result), "0 written, 0 deleted, 1 left", why)
		testkit.Equal(t, "rows", f.rows(), "old=ours reward=the zone's")
	}
}
