package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/migrations"
)

// A finding is the result of one check. Unless it is OK, it has a remedy.
type finding struct {
	Check  string `json:"check"`
	OK     bool   `json:"ok"`
	Found  string `json:"found"`
	Remedy string `json:"remedy,omitempty"`
}

// An examination only ever reads.
type examination struct {
	*connection
	ctx      context.Context
	timeout  time.Duration
	findings []finding
}

func (e *examination) report(check, found string, problem bool, remedy string) {
	if !problem {
		remedy = ""
	}
	e.findings = append(e.findings, finding{check, !problem, found, remedy})
}

func (a *app) doctor() *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Look for problems, and give the remedy of each; changes nothing",
		Long:    "Look for problems in a table of any era, and give the remedy of each. It changes nothing.\nThe exit status is 0 whatever it finds.",
		Example: "  databucket doctor\n  databucket doctor --json",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			openErr := a.connect(cmd)
			if openErr != nil && !errors.Is(openErr, databucket.ErrSchema) {
				return openErr
			}
			a.progress.start("examining", nil)
			e := &examination{connection: &a.connection, ctx: cmd.Context(), timeout: a.timeout}
			err := e.run(openErr)
			a.progress.stop()
			if err != nil {
				return err
			}
			t := new(table)
			for _, f := range e.findings {
				switch {
				case a.json:
					err = errors.Join(err, writeJSON(os.Stdout, f))
				case f.OK:
					err = errors.Join(err, t.row("ok", f.Check, f.Found))
				default:
					err = errors.Join(err, t.row("PROBLEM", f.Check, f.Found), t.row("", "", "remedy: "+f.Remedy))
				}
			}
			return errors.Join(err, t.flush())
		},
	}
}

func (e *examination) run(openErr error) error {
	const migrate = "run `databucket migrate --dry-run`, and then `databucket migrate`"
	plan, err := migrations.Inspect(e.ctx, e.db.DB)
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
		return e.clock()
	}
	if len(indexes) > 0 {
		e.report("indexes", "missing or different: "+strings.Join(indexes, ", "), true, migrate)
	} else {
		e.report("indexes", "all there", false, "")
	}
	if len(plan.Blockers) > 0 {
		e.report("migration", "blocked, first by "+plan.Blockers[0], true, "mend or delete the rows that `databucket migrate --dry-run` names")
	}
	if openErr != nil && len(plan.Steps) == 0 {
		e.report("table", errors.Unwrap(openErr).Error(), true, "change the table as that says; until then no zone can open it")
	}
	if len(plan.NewTables) > 0 && len(plan.Steps) == 0 {
		e.report("holds", "no table for them that this account can see; only Acquire needs it, and `databucket migrate` makes it", false, "")
	}
	for _, check := range []func() error{e.collation, e.ids, e.rows, e.historyStatus, e.clock} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (e *examination) collation() error {
	found, err := e.keyCollation(e.ctx)
	if err != nil {
		return err
	}
	cached := true
	if e.store != nil { // a store loads nobody if it cannot tell which keys are equal
		if err := e.store.Load(e.ctx, databucket.Client(1)); err != nil {
			return err
		}
		cached = e.store.Stats().LoadedOwners > 0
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
	var name, definition, kind, extra string
	err := errors.Join(e.db.QueryRowContext(e.ctx, "SHOW CREATE TABLE data_buckets").Scan(&name, &definition),
		e.db.QueryRowContext(e.ctx, "SELECT COALESCE(MAX(column_type), ''), COALESCE(MAX(extra), '') FROM information_schema.columns WHERE column_name = 'id' AND "+thisTable).Scan(&kind, &extra))
	if err != nil {
		return err
	}
	next := 1.0
	if m := nextID.FindStringSubmatch(definition); m != nil {
		next, _ = strconv.ParseFloat(m[1], 64) // digits
	}
	switch share := next / math.MaxUint32; {
	case !strings.Contains(extra, "auto_increment"):
		e.report("ids", "the id column has lost AUTO_INCREMENT, so zones refuse the table", true, "run `databucket migrate`")
	case !strings.HasPrefix(kind, "bigint"):
		e.report("ids", fmt.Sprintf("the id column is %s, which can fill up; the next id is %s", kind, humanize.Commaf(next)), true, "run `databucket migrate`")
	default:
		e.report("ids", fmt.Sprintf("the next is %s, %.0f%% of the 32 bits past which C++ zones lose writes", humanize.Commaf(next), math.Floor(100*share)),
			share >= 0.5, "stop every zone and the world, take a backup, and renumber: "+renumber)
	}
	return nil
}

func (e *examination) historyStatus() (err error) {
	if e.history, err = history.Open(e.ctx, e.chosenDSN, e.timeout); err != nil {
		return err
	}
	s, err := e.history.Status(e.ctx)
	if err != nil {
		e.report("history", "not examined: "+err.Error(), true, "give this account what that names, and run doctor again")
		return e.ctx.Err()
	}
	e.report("history", describeStatus(s), len(s.Problems) > 0, mendHistory)
	return nil
}

func (e *examination) rows() error {
	columns, err := e.column(e.ctx, "SELECT LOWER(column_name) FROM information_schema.columns WHERE "+thisTable)
	if err != nil {
		return err
	}
	// An older table is read as if it had every owner column.
	view := "(SELECT id, `key`, value, expires"
	for _, owner := range []string{"account_id", "character_id", "npc_id", "bot_id", "zone_id", "instance_id"} {
		view += ", "
		if !slices.Contains(columns, owner) {
			view += "0 AS "
		}
		view += owner
	}
	view += " FROM data_buckets) AS buckets"
	where := func(condition string) string { return "SELECT id FROM " + view + " WHERE " + condition }
	duplicates := "SELECT GROUP_CONCAT(id ORDER BY id SEPARATOR ' = ') AS id FROM " + view + " WHERE `key` IS NOT NULL"
	if e.store != nil { // the unique index is there, and only a NULL escapes it
		duplicates += " AND `key` IN (SELECT `key` FROM data_buckets WHERE account_id IS NULL)"
	}
	duplicates += " GROUP BY `key`, COALESCE(account_id, 0), character_id, npc_id, bot_id, zone_id, instance_id HAVING COUNT(*) > 1"

	for _, c := range []struct{ check, noun, query, remedy string }{
		{"NULL accounts", "row", where("account_id IS NULL"),
			"no zone can see them; after mending any duplicates: UPDATE data_buckets SET account_id = 0 WHERE account_id IS NULL"},
		{"duplicates", "bucket", duplicates, "keep one row of each: DELETE FROM data_buckets WHERE id = ID"},
		{"two owners", "row", where(twoOwnersSQL), "no scope reaches them; set the wrong owner's column to 0, or delete them by id"},
		{"no key", "row", where("COALESCE(LENGTH(`key`), 0) = 0"), "no call reaches them; give them a key, or delete them by id"},
		{"dotted keys", "row", where("LOCATE('.', `key`) > 0 AND NOT " + expiredSQL()),
			"no nested path reaches them; read each with `get --literal`, `set --literal=false` it anew, and `delete --literal` it"},
		{"values near the limit", "row", where(fmt.Sprintf("LENGTH(value) >= %d AND NOT %s", databucket.MaxValueSize*9/10, expiredSQL())),
			"a write past 65,535 bytes fails; split each over several keys"},
		{"expired backlog", "row", where(expiredSQL()), "run `databucket purge`, nightly"},
	} {
		var n int64
		if err := e.db.QueryRowContext(e.ctx, "SELECT COUNT(*) FROM ("+c.query+") AS found").Scan(&n); err != nil {
			return fmt.Errorf("%s: %w", c.check, err)
		}
		found := "none"
		if n > 0 {
			ids, err := e.column(e.ctx, c.query+" ORDER BY 1 LIMIT 5")
			if err != nil {
				return fmt.Errorf("%s: %w", c.check, err)
			}
			if n > int64(len(ids)) {
				ids = append(ids, "...")
			}
			found = count(n, c.noun) + " (id " + strings.Join(ids, ", ") + ")"
		}
		e.report(c.check, found, n > 0, c.remedy)
	}
	return nil
}

func (e *examination) clock() error {
	var seconds float64
	sent := time.Now()
	if err := e.db.QueryRowContext(e.ctx, "SELECT @@timestamp").Scan(&seconds); err != nil {
		return err
	}
	doubt := time.Since(sent) / 2
	skew, side := sent.Add(doubt).Sub(time.UnixMicro(int64(seconds*1e6))), "ahead of"
	if skew < 0 {
		side = "behind"
	}
	found := fmt.Sprintf("this machine is %s %s the database", skew.Abs().Round(time.Millisecond), side)
	e.report("clock skew", found, skew.Abs() > time.Second+doubt, "run NTP on the database and on every zone's machine: each decides expiry by its own clock")
	return nil
}
