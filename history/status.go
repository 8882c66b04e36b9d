package history

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A Status says whether history works.
type Status struct {
	// Since is the earliest time that can be restored. It is zero unless changes are being recorded.
	Since time.Time
	// Problems say what is wrong with a history that is not simply off.
	// [History.Enable] repairs each.
	Problems []string
	// WritesFail says that one of the problems stops every write to data_buckets.
	WritesFail bool
	// Warnings say what works now but will go wrong, each with its remedy.
	Warnings []string
	// Outdated says that the table or the triggers are an earlier release's. Until
	// [History.Enable] upgrades them, changes are recorded, but reading them is [ErrOutdated].
	Outdated bool
	// Definer is the account that the triggers run as.
	Definer string
	// Records and Bytes are the server's estimates of the table's size.
	Records, Bytes int64
}

// findings are a Status, and what Enable must know besides.
type findings struct {
	Status
	format                format
	hasTable, oldTriggers bool
	// gapless is the time since which no change can have been missed, or zero.
	// Unlike Since it outlasts a bad definer, which lets no change happen.
	gapless time.Time
	// began is when recording last began, even if it has stopped since.
	began        time.Time
	lostATrigger bool // but not all
	statementLog bool
	self         account
	candidates   []account // for the game's account
}

func (s *findings) addGap(problem string) {
	s.Problems, s.Since, s.gapless = append(s.Problems, problem), time.Time{}, time.Time{}
}

func (s *findings) addFailingWrites(cause string) {
	s.Problems, s.Since, s.WritesFail = append(s.Problems, cause+", so every write fails"), time.Time{}, true
}

const statusGrant = "TRIGGER ON data_buckets, and GRANT SELECT ON " + table

// Status examines history. It tries a write to data_buckets and rolls it back,
// which uses up one id; an account that may not write goes without that check.
//
// It needs the TRIGGER privilege while history is on, because the server hides
// triggers from other accounts.
func (h *History) Status(ctx context.Context) (Status, error) {
	s, err := h.examine(ctx)
	return s.Status, failed("status", err, statusGrant)
}

// QuickStatus is [History.Status] without the trial write and the warnings.
func (h *History) QuickStatus(ctx context.Context) (Status, error) {
	s, err := h.inspect(ctx)
	return s.Status, failed("status", err, statusGrant)
}

func (h *History) examine(ctx context.Context) (findings, error) {
	s, err := h.inspect(ctx)
	if err == nil && !s.WritesFail {
		err = h.tryWrite(ctx, &s)
	}
	if err == nil {
		err = h.addWarnings(ctx, &s)
	}
	return s, err
}

// inspect reads what the server says of the table and the triggers.
func (h *History) inspect(ctx context.Context) (s findings, err error) {
	triggers, err := sqlconn.Select[struct {
		Name, Definer string
		Created       float64
		Labels        sql.NullBool // MariaDB may show a trigger and hide its text
	}](ctx, h.db, "SELECT trigger_name AS name, COALESCE(definer, '') AS definer, COALESCE(UNIX_TIMESTAMP(created), 0) AS created, "+
		"LOCATE('@databucket_operation', action_statement) > 0 AS labels FROM information_schema.triggers "+
		"WHERE trigger_schema = DATABASE() AND event_object_table = 'data_buckets' AND trigger_name IN (?, ?, ?)",
		triggerName(events[0]), triggerName(events[1]), triggerName(events[2]))
	if err != nil {
		return s, err
	}
	sizes, err := sqlconn.Select[struct{ Records, Bytes int64 }](ctx, h.db, "SELECT COALESCE(table_rows, 0) AS records, COALESCE(data_length + index_length, 0) AS bytes "+
		"FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '"+table+"'")
	if err != nil || len(sizes)+len(triggers) == 0 {
		return s, err
	}
	mark, err := one[struct{ At, Vouched int64 }](ctx, h.db, "SELECT "+micros("at")+" AS at, COALESCE(new_expires, 0) AS vouched FROM "+table+" WHERE id = "+markID)
	if unlessNoTable(err) != nil {
		return s, err
	}
	if s.hasTable = len(sizes) > 0; s.hasTable {
		s.Records, s.Bytes = sizes[0].Records, sizes[0].Bytes
	}
	if s.format, err = h.format(ctx); err != nil || len(triggers) == 0 && mark.At == 0 {
		return s, err
	}
	s.gapless = time.UnixMicro(mark.At)
	missing := []string{triggerName(events[0]), triggerName(events[1]), triggerName(events[2])}
	for _, t := range triggers {
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == t.Name })
		s.Definer = t.Definer
		s.oldTriggers = s.oldTriggers || !t.Labels.Bool && (t.Labels.Valid || !s.format.labelled)
		// A trigger that is newer than the mark came with a table restored from a dump.
		if created := time.UnixMilli(int64(t.Created * 1000)); created.Sub(s.gapless) > time.Second && created.Unix() > mark.Vouched {
			s.gapless = created
		}
		// An account that may not look finds out by the trial write.
		n, err := one[int](ctx, h.db, "SELECT COUNT(*) FROM mysql.user WHERE ? IN (CONCAT(user, '@', host), '')", t.Definer)
		if err != nil && !denied(err) {
			return s, err
		}
		if err == nil && n == 0 && !s.WritesFail {
			s.addFailingWrites("the triggers' definer, " + t.Definer + ", is missing")
		}
	}
	if mark.At != 0 {
		s.began, s.lostATrigger = s.gapless, len(missing) > 0 && len(triggers) > 0
	}
	if err = unlessNoTable(h.checkFormat(ctx)); err != nil && !errors.Is(err, ErrOutdated) {
		return s, err
	}
	s.Outdated = s.oldTriggers || err != nil
	if len(missing) > 0 {
		s.addGap("triggers are missing, or hidden from an account without GRANT TRIGGER ON data_buckets: " + strings.Join(missing, ", "))
	}
	switch {
	case !s.hasTable:
		s.addGap("the table " + table + " is missing")
	case mark.At == 0:
		s.addGap("the table was emptied, or enabling or disabling did not finish")
	case !s.format.labelled && !s.oldTriggers && len(triggers) > 0:
		s.addGap("the table " + table + " is older than its triggers")
	}
	if len(s.Problems) == 0 {
		s.Since = s.gapless
	}
	return s, nil
}

// tryWrite fires each trigger, and rolls back. Nothing else tells an ordinary
// account that the definer is gone or has lost a privilege. It runs even if
// history seems to be off, since the account may be unable to see it. No zone
// can have its random key, and it never commits, so it takes no slot.
func (h *History) tryWrite(ctx context.Context, s *findings) error {
	key, recorded := "databucket_trial_"+rand.Text(), 0
	const row = " WHERE `key` = ? AND id = LAST_INSERT_ID()"
	err := h.db.Transact(ctx, func(tx *sqlconn.Tx) error {
		var before int64
		if !s.gapless.IsZero() {
			before, _ = one[int64](ctx, tx, newestID) // tx keeps the error
		}
		for _, statement := range []string{
			"INSERT INTO data_buckets (`key`, value, expires, " + owners.Columns + ") VALUES (?, '', 2, 0, 0, 0, 0, 0, 0)",
			"UPDATE data_buckets SET expires = 3" + row, "DELETE FROM data_buckets" + row,
		} {
			_, _ = tx.Exec(ctx, statement, key)
		}
		if !s.gapless.IsZero() {
			recorded, _ = one[int](ctx, tx, "SELECT COUNT(*) FROM "+table+" FORCE INDEX (PRIMARY) WHERE id > ? AND `key` = ?", before, key)
		}
		return tx.Err()
	})
	definer := strings.TrimSuffix("the triggers' definer, "+s.Definer, ", ")
	if s.Definer != "" {
		definer += ","
	}
	switch {
	case err == nil:
		if !s.gapless.IsZero() && recorded != len(events) {
			s.addGap("a trial write was not recorded: the table is full or altered, or " + definer + " has lost a privilege")
		}
	case sqlconn.NeverConnected(err) || ctx.Err() != nil:
		return err
	// To an account without SUPER, the server reports a missing definer as "access denied".
	case sqlconn.ServerError(err, errNoDefiner, errAccessDenied):
		s.addFailingWrites(definer + " is missing")
	case sqlconn.ServerError(err, sqlconn.TableDenied) && strings.Contains(err.Error(), "TRIGGER"):
		s.addFailingWrites(definer + " has lost GRANT TRIGGER ON data_buckets")
	case s.Definer != "" && !denied(err) && !sqlconn.ServerError(err, errReadOnly):
		s.Warnings = append(s.Warnings, "a trial write failed, so it is not known whether the game can write: "+err.Error())
	}
	return nil
}
