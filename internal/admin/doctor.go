package admin

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/words"
	"github.com/databucket/databucket/migrations"
)

// A Finding is the result of one check. Unless it is OK, it has a remedy.
type Finding struct {
	Check  string `json:"check"`
	OK     bool   `json:"ok"`
	Found  string `json:"found"`
	Remedy string `json:"remedy,omitempty"`
	// Warning marks what is OK, because it may be meant, and yet is worth a look.
	Warning bool `json:"warning,omitempty"`
}

// An examination is one run of [Admin.Doctor].
type examination struct {
	*Admin
	ctx      context.Context
	pool     *sqlconn.Pool // a patient one
	db       *sqlconn.Client
	columns  map[string]layout.Column
	findings []Finding
	// schemaErr says why zones cannot use the table, or is nil.
	schemaErr error
}

func (e *examination) report(check, found string, problem bool, remedy string) {
	if !problem {
		remedy = ""
	}
	e.findings = append(e.findings, Finding{Check: check, OK: !problem, Found: found, Remedy: remedy})
}

func (e *examination) note(check, found string) {
	e.findings = append(e.findings, Finding{Check: check, OK: true, Found: found, Warning: true})
}

// Doctor looks for problems in a table of any era. It reads the whole table a few
// times. Its only write is the one with which history's status is tried, and that is rolled back.
func (a *Admin) Doctor(ctx context.Context) ([]Finding, error) {
	e := &examination{Admin: a, ctx: ctx, schemaErr: a.CheckTable(ctx)}
	if e.schemaErr != nil && !errors.Is(e.schemaErr, databucket.ErrSchema) {
		return nil, e.schemaErr
	}
	err := a.patiently(ctx, func(pool *sqlconn.Pool) error {
		e.pool, e.db = pool, pool.NewClient()
		return e.run()
	})
	if err != nil {
		return nil, err
	}
	return e.findings, nil
}

func (e *examination) run() error {
	const migrate = "run `databucket migrate --dry-run`, and then `databucket migrate`"
	plan, err := migrations.Inspect(e.ctx, e.pool.DB())
	if err != nil {
		return err
	}
	var indexes, others []string
	for _, step := range plan.Steps {
		if strings.HasPrefix(step, "ADD") && strings.Contains(step, " INDEX `") {
			indexes = append(indexes, strings.Split(step, "`")[1])
		} else if !strings.HasPrefix(step, "DROP INDEX") {
			others = append(others, step)
		}
	}
	era := string(plan.Era)
	if plan.Era == migrations.EraCurrent && len(others) > 0 {
		era += ", but it needs " + strings.Join(others, ", ")
	}
	e.report("era", era, plan.Era != migrations.EraCurrent || len(others) > 0, migrate)
	if plan.Era == migrations.NoTable {
		return errors.Join(e.serverConcerns(), e.clock())
	}
	if len(indexes) > 0 {
		e.report("indexes", "missing or different: "+strings.Join(indexes, ", "), true, migrate)
	} else {
		e.report("indexes", "all there", false, "")
	}
	if len(plan.Blockers) > 0 {
		e.report("migration", "blocked, first by "+plan.Blockers[0], true, "repair or delete the rows that `databucket migrate --dry-run` names")
	}
	if e.schemaErr != nil && len(plan.Steps) == 0 {
		e.report("table", errors.Unwrap(e.schemaErr).Error(), true, "change the table as that says; until then no zone can open it")
	}
	for _, table := range plan.NewTables {
		if len(plan.Steps) == 0 && table != locksTable {
			e.report(strings.TrimPrefix(table, "databucket_"), "no table for them that this account can see; only "+tableUsers[table]+" needs it, and `databucket migrate` makes it", false, "")
		}
	}
	if len(plan.Steps) == 0 {
		if err := e.locks(plan); err != nil {
			return err
		}
	}
	if e.columns, err = layout.Columns(e.ctx, e.db); err != nil {
		return err
	}
	for _, check := range []func() error{e.keyCollation, e.ids, e.rows, e.accents, e.playerKeys, e.recording, e.serverConcerns, e.clock} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

const locksTable = "databucket_locks"

func (e *examination) locks(plan migrations.Plan) error {
	const check, harm, migrate = "locks", ", so Transact, Once and Replace fail", "run `databucket migrate`"
	const grant = "GRANT SELECT, UPDATE ON " + locksTable + " to this account, and to each other that writes buckets"
	// EXPLAIN needs a statement's privileges, and does not run it.
	mayUpdate := func(table, column string) error {
		return e.db.Stream(e.ctx, func(*sql.Rows) (bool, error) { return true, nil }, "EXPLAIN UPDATE "+table+" SET "+column+" = "+column+" WHERE FALSE")
	}
	writes := mayUpdate("data_buckets", "value") == nil
	switch _, err := number(e.ctx, e.db, "SELECT COUNT(*) FROM "+locksTable+" WHERE FALSE"); {
	case sqlconn.ServerError(err, sqlconn.NoTable):
		e.report(check, "there is no "+locksTable+" table"+harm, true, migrate)
	case cannotRead(err) && writes:
		e.report(check, locksTable+" is missing, or this account may not read it"+harm, true, migrate+", and "+grant)
	case cannotRead(err):
		e.note(check, "not examined: this account may not read "+locksTable)
	case err != nil:
		return err
	case plan.LostLockRows > 0:
		e.report(check, locksTable+" has lost "+words.Count(int64(plan.LostLockRows), "row")+harm, true, migrate)
	case writes && cannotRead(mayUpdate(locksTable, "writes")):
		e.report(check, "this account may write buckets, but may not update "+locksTable+", which a zone's transactions need", true, grant)
	default:
		e.report(check, "all there", false, "")
	}
	return nil
}

// tableUsers says what needs each of our own tables.
var tableUsers = map[string]string{"databucket_holds": "Acquire", "databucket_receipts": "a Queue"}

func (e *examination) keyCollation() error {
	found, cached := cmp.Or(e.columns["key"].Collation, "binary"), true
	if e.schemaErr == nil { // a store loads nobody if it cannot tell which keys are equal
		store := e.store.Fork()
		err := store.Load(e.ctx, databucket.Client(1))
		cached = store.Stats().LoadedOwners > 0
		if err := errors.Join(err, store.Close()); err != nil {
			return err
		}
	}
	var problem string
	switch {
	case !cached:
		problem = ": it has its own rules for ASCII, so zones cache nothing"
	case !strings.HasSuffix(found, "_ci"):
		problem = ": keys that differ in case are different buckets, which quest scripts do not expect"
	case !strings.HasPrefix(found, "utf8mb4"):
		problem = ": writes of emoji and other characters outside it are refused"
	}
	e.report("collation", found+problem, problem != "", "if that matters: ALTER TABLE data_buckets CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
	return nil
}

// renumber gives every row a new id, from 1 on.
const renumber = "ALTER TABLE data_buckets DROP PRIMARY KEY, DROP id, ADD id bigint unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY FIRST, AUTO_INCREMENT = 1"

var nextID = regexp.MustCompile(`\n\) ENGINE=\w+ AUTO_INCREMENT=(\d+)`)

// ids warns from halfway to the limit. MySQL's information_schema may be a day old, so it reads the definition.
func (e *examination) ids() error {
	tables, err := sqlconn.Select[struct {
		Name       string `db:"Table"`
		Definition string `db:"Create Table"`
	}](e.ctx, e.db, "SHOW CREATE TABLE data_buckets")
	if err != nil {
		return err
	}
	id := e.columns["id"]
	next := 1.0
	if m := nextID.FindStringSubmatch(tables[0].Definition); m != nil {
		next, _ = strconv.ParseFloat(m[1], 64) // digits
	}
	switch share := next / math.MaxUint32; {
	case !id.AutoIncrement:
		e.report("ids", "the id column has lost AUTO_INCREMENT, so zones refuse the table", true, "run `databucket migrate`")
	case id.Type != "bigint":
		e.report("ids", fmt.Sprintf("the id column is %s, which can fill up; the next id is %s", id.FullType, humanize.Commaf(next)), true, "run `databucket migrate`")
	default:
		e.report("ids", fmt.Sprintf("the next is %s, %.0f%% of the 32 bits past which C++ zones lose writes", humanize.Commaf(next), math.Floor(100*share)),
			share >= 0.5, "stop every zone and the world, take a backup, and renumber: "+renumber)
	}
	return nil
}

func (e *examination) recording() error {
	h, err := e.OpenHistory(e.ctx)
	if err != nil {
		return err
	}
	s, err := h.QuickStatus(e.ctx)
	if err == nil && (!s.Since.IsZero() || len(s.Problems) > 0) {
		s, err = h.Status(e.ctx) // whose trial write uses up an id
	}
	if err != nil {
		e.report("history", "not examined: "+err.Error(), true, "give this account what that names, and run doctor again")
		return e.ctx.Err()
	}
	var gaps []history.Gap
	if !s.Since.IsZero() && !s.Outdated {
		if gaps, err = h.Gaps(e.ctx); err != nil {
			return err
		}
	}
	switch {
	case len(s.Problems) == 0 && s.Since.IsZero():
		e.note("history", DescribeHistory(s)+"; no change can be undone until `databucket history enable`")
	case len(s.Problems) == 0 && len(gaps) > 0:
		e.note("history", DescribeHistory(s)+"; the records before that have "+words.Count(int64(len(gaps)), "gap"))
	default:
		e.report("history", DescribeHistory(s), len(s.Problems) > 0, RepairHistory)
	}
	if s.Outdated {
		e.report("history version", OutdatedHistory, true, "run `databucket history enable`")
	}
	for _, warning := range s.Warnings {
		e.report("history risk", warning, true, "do what that says, or run `databucket history disable`")
	}
	return nil
}

// What to tell an operator about history.
const (
	RepairHistory   = "run `databucket history enable` to repair it, or `databucket history disable`"
	OutdatedHistory = "it is in an earlier release's format, so changes are recorded but cannot be read or undone"
)

// DescribeHistory puts a status in words.
func DescribeHistory(s history.Status) string {
	state := "off"
	if len(s.Problems) > 0 {
		state = "not recording every change: " + strings.Join(s.Problems, "; ")
	} else if !s.Since.IsZero() {
		state = "on, with no gap since " + s.Since.Format(time.RFC3339Nano)
	}
	if s.Bytes == 0 {
		return state
	}
	return fmt.Sprintf("%s; about %s in %s", state, words.Count(s.Records, "record"), humanize.Bytes(uint64(s.Bytes)))
}

func (e *examination) serverConcerns() error {
	concerns, err := e.Admin.db.Concerns(e.ctx, e.server)
	for _, c := range concerns {
		if c.Topic == "read_only" { // an operator's own account often has that, and only a zone's must not
			e.note(c.Topic, c.Problem+"; for zones, "+c.Remedy)
		} else {
			e.report(c.Topic, c.Problem, true, c.Remedy)
		}
	}
	if !slices.ContainsFunc(concerns, func(c sqlconn.Concern) bool { return c.Topic == "version" }) {
		e.report("version", e.server.Version, false, "")
	}
	return err
}

// view is the table, of which an older one is read as if it had every owner column.
func (e *examination) view() string {
	view := "(SELECT id, `key`, value, expires"
	for owner := range strings.SplitSeq(owners.Columns, ", ") {
		view += ", "
		if _, ok := e.columns[owner]; !ok {
			view += "0 AS "
		}
		view += owner
	}
	return view + " FROM data_buckets) AS buckets"
}

// playerKeys counts the global keys that begin or end with a character's id or
// name. They work, and most quests have them, so they are no problem.
func (e *examination) playerKeys() error {
	const check = "player keys"
	ids, names := map[string]bool{}, map[string]bool{}
	err := e.Admin.db.Stream(e.ctx, func(rows *sql.Rows) (bool, error) {
		var id, name string
		err := rows.Scan(&id, &name)
		ids[id], names[e.fold(name)] = true, name != ""
		return true, err
	}, "SELECT id, COALESCE(name, '') FROM character_data")
	known := err == nil
	if !known && !cannotRead(err) {
		e.report(check, "not examined: reading character_data: "+err.Error(), true, "run doctor again when that table can be read")
		return e.ctx.Err()
	}
	namesPlayer := func(word string) bool {
		return ids[word] || names[e.fold(word)] || !known && word != "" && digits.FindString(word) == word && word[0] != '0'
	}
	var found Sample
	err = e.db.Stream(e.ctx, func(rows *sql.Rows) (bool, error) {
		var key string
		err := rows.Scan(&key)
		first, last := strings.IndexAny(key, "-_"), strings.LastIndexAny(key, "-_")
		if first >= 0 && (namesPlayer(key[:first]) || namesPlayer(key[last+1:])) {
			found.Add(key)
		}
		return true, err
	}, "SELECT `key` FROM "+e.view()+" WHERE `key` IS NOT NULL AND NOT "+isExpired+" AND "+One(databucket.Global()).Where())
	text := "none"
	if found.N > 0 {
		which := "in global keys that seem to name a player"
		if !known {
			which += ", going by their numbers alone"
		}
		text = found.Describe(which) + ": they get no cache and no holds; player:NAME finds them"
	}
	e.report(check, text, false, "")
	return err
}

func (e *examination) rows() error {
	view := e.view()
	where := func(condition string) string { return "SELECT id FROM " + view + " WHERE " + condition }
	duplicates := "SELECT GROUP_CONCAT(id ORDER BY id SEPARATOR ' = ') AS id FROM " + view + " WHERE `key` IS NOT NULL"
	if e.schemaErr == nil { // the unique index is there, and only a NULL escapes it
		duplicates += " AND `key` IN (SELECT `key` FROM data_buckets WHERE account_id IS NULL)"
	}
	duplicates += " GROUP BY `key`, COALESCE(account_id, 0), character_id, npc_id, bot_id, zone_id, instance_id HAVING COUNT(*) > 1"

	for _, c := range []struct{ check, noun, query, remedy string }{
		{"NULL accounts", "row", where("account_id IS NULL"),
			"no zone can see them; after repairing any duplicates: UPDATE data_buckets SET account_id = 0 WHERE account_id IS NULL"},
		{"duplicates", "bucket", duplicates, "keep one row of each: DELETE FROM data_buckets WHERE id = ID"},
		{"two owners", "row", where(hasTwoOwners), "no scope reaches them; set the wrong owner's column to 0, or delete them by id"},
		{"no key", "row", where("COALESCE(LENGTH(`key`), 0) = 0 AND NOT " + isExpired), "no call reaches them; give them a key, or delete them by id"},
		{"dotted keys", "row", where("LOCATE('.', `key`) > 0 AND NOT " + isExpired),
			"no nested path reaches them; read each with `get --literal`, `set --literal=false` it anew, and `delete --literal` it"},
		{"values near the limit", "row", where(fmt.Sprintf("LENGTH(value) >= %d AND NOT %s", databucket.MaxValueSize*9/10, isExpired)),
			"a write past 65,535 bytes fails; split each over several keys"},
		// Zones purge every hour, and a nightly job every day. What they have not yet reached is no backlog.
		{"expired backlog", "row", where("expires BETWEEN 1 AND UNIX_TIMESTAMP() - 2 * 86400"), "these expired over two days ago; run `databucket purge`, nightly"},
	} {
		n, err := number(e.ctx, e.db, "SELECT COUNT(*) FROM ("+c.query+") AS found")
		if err != nil {
			return fmt.Errorf("%s: %w", c.check, err)
		}
		found := "none"
		if n > 0 {
			ids, err := sqlconn.Select[string](e.ctx, e.db, c.query+" ORDER BY 1 LIMIT 5")
			if err != nil {
				return fmt.Errorf("%s: %w", c.check, err)
			}
			if n > int64(len(ids)) {
				ids = append(ids, "...")
			}
			found = words.Count(n, c.noun) + " (id " + strings.Join(ids, ", ") + ")"
		}
		e.report(c.check, found, n > 0, c.remedy)
	}
	return nil
}

func (e *examination) clock() error {
	skew, doubt, err := measureSkew(e.ctx, e.db)
	if err != nil {
		return err
	}
	side := "ahead of"
	if skew > 0 {
		side = "behind"
	}
	found := fmt.Sprintf("this machine is %s %s the database", skew.Abs().Round(time.Millisecond), side)
	e.report("clock skew", found, skew.Abs() > time.Second+doubt, "run NTP on the database and on every zone's machine: a C++ zone decides expiry by its own clock")
	return nil
}
