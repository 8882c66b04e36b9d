package history

import (
	"context"
	"errors"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

const (
	enableGrant  = "SELECT, TRIGGER ON data_buckets, and GRANT CREATE, SELECT, INSERT, UPDATE, DELETE ON " + table
	upgradeGrant = "ALTER ON " + table + ", and on MySQL GRANT LOCK TABLES ON the database, besides GRANT " + enableGrant
	unmark       = "DELETE FROM " + table + " WHERE id = " + markID
)

// Enable starts recording, repairs a history that has a problem, or upgrades an
// outdated one with no gap in its records. If all is well it changes nothing.
//
// The triggers run as one account, their definer, which must stay. Enable
// chooses the game's own account if it can tell which that is and may name it,
// and otherwise the account that calls it.
//
// Zones may be running. They wait for at most a second at each of its few steps.
// An upgrade builds indexes, and is not bound by the timeout.
func (h *History) Enable(ctx context.Context) error {
	s, err := h.examine(ctx)
	if err != nil {
		return failed("enable", err, enableGrant)
	}
	if s.statementLog && s.gapless.IsZero() {
		return failed("enable", errors.New(statementLogWarning), "")
	}
	keepsTriggers := len(s.Problems) == 0 && !s.gapless.IsZero() && !s.oldTriggers
	if keepsTriggers && !s.Outdated && s.betterDefiner() == (account{}) {
		return nil
	}
	// On a connection of its own, so that closing it surely ends a LOCK TABLES.
	config := h.config
	config.MaxConns, config.Timeout = 1, 24*time.Hour
	pool, _, err := sqlconn.Dial(ctx, config)
	if err != nil {
		return failed("enable", err, "")
	}
	grant := enableGrant
	if !s.gapless.IsZero() || s.hasTable && !s.format.indexed {
		grant = upgradeGrant
	}
	err = installer{h, pool.NewClient(), s}.install(ctx, keepsTriggers)
	return failed("enable", errors.Join(err, pool.Close()), grant)
}

// An installer brings the table and the triggers up to date. If it is cut short
// at any step, a later one carries on.
type installer struct {
	history *History
	db      *sqlconn.Client
	found   findings
}

func (in installer) install(ctx context.Context, keepsTriggers bool) error {
	// The triggers would pass over a missing privilege, so it is tried here.
	err := exec(ctx, in.db, createTable, "INSERT INTO "+table+" (at) SELECT UTC_TIMESTAMP() FROM data_buckets WHERE id < 0")
	if err != nil {
		return err
	}
	format, err := in.history.format(ctx)
	if err == nil && !format.labelled {
		err = exec(ctx, in.db, "ALTER TABLE "+table+" "+list("ADD ", addedColumns)) // the old triggers go on working
	}
	if err == nil {
		err = in.installTriggers(ctx, keepsTriggers)
	}
	if err == nil {
		err = in.upgradeRecords(ctx, format)
	}
	return err
}

func (in installer) installTriggers(ctx context.Context, onlyForDefiner bool) error {
	definer, err := in.chooseDefiner(ctx)
	switch {
	case onlyForDefiner && (definer == "" || denied(err) || sqlconn.ServerError(err, errBinlogNeeds)):
		return nil // history works, and its status says who can do better
	case err != nil:
		return err
	case !in.found.gapless.IsZero():
		if err = in.replaceTriggers(ctx, definer); onlyForDefiner && denied(err) {
			return nil
		}
		if !denied(err) || !in.found.WritesFail {
			return err
		}
		// The game cannot write, which is worse than a gap.
	}
	return in.startAfresh(ctx, definer)
}

// startAfresh makes new triggers, and stores the gap that this ends.
func (in installer) startAfresh(ctx context.Context, definer string) error {
	in.found.gapless = time.Time{}
	gaps, err := in.history.gaps(ctx, in.found)
	if err != nil {
		return err
	}
	statements := []string{unmark}
	for _, event := range events {
		statements = append(statements, dropTrigger(event), "CREATE "+definer+trigger(event))
	}
	if err := exec(ctx, in.db, statements...); err != nil {
		return err
	}
	now, err := clockOf(ctx, in.db)
	if err != nil {
		return err
	}
	return exec(ctx, in.db, markStart(gaps, now))
}

// probe names a trigger that does nothing, and exists for a moment.
const probe = "probe"

// chooseDefiner returns the DEFINER clause for the game's account, or "" for
// this account. It also proves, before any real trigger is dropped, that this
// account can create one.
func (in installer) chooseDefiner(ctx context.Context) (string, error) {
	try := func(definer string) error {
		return exec(ctx, in.db, dropTrigger(probe),
			"CREATE "+definer+"TRIGGER "+triggerName(probe)+" AFTER DELETE ON data_buckets FOR EACH ROW BEGIN END", dropTrigger(probe))
	}
	if game := in.found.gameAccount(); game != (account{}) {
		definer := "DEFINER = " + game.quoted() + " "
		if err := try(definer); !denied(err) {
			return definer, err
		}
	}
	return "", try("")
}

// replaceTriggers lets no write pass between an old trigger and its new one.
func (in installer) replaceTriggers(ctx context.Context, definer string) error {
	// A new trigger is otherwise the sign of a gap. The mark says beforehand that
	// these are not, so that an interruption does not cut off the older records.
	vouch := func(seconds string) string {
		return "UPDATE " + table + " SET at = GREATEST(at, CAST('" + sqlTime(in.found.gapless) + "' AS datetime(6))), " +
			"new_expires = UNIX_TIMESTAMP() + " + seconds + " WHERE id = " + markID
	}
	mariadb, err := one[bool](ctx, in.db, "SELECT 0 /*M! + 1 */")
	if err == nil {
		err = exec(ctx, in.db, vouch("60"))
	}
	if err != nil {
		return err
	}
	var statements []string
	if mariadb {
		for _, event := range events {
			statements = append(statements, "CREATE OR REPLACE "+definer+trigger(event))
		}
	} else {
		statements = append(statements, "LOCK TABLES data_buckets WRITE")
		for _, event := range events {
			statements = append(statements, dropTrigger(event), "CREATE "+definer+trigger(event))
		}
		statements = append(statements, "UNLOCK TABLES")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // to stop after a DROP would make a gap
	// These statements commit by themselves. The transaction keeps them on one connection.
	err = in.db.Transact(ctx, func(tx *sqlconn.Tx) error {
		for _, statement := range statements {
			if _, err := tx.Exec(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return exec(ctx, in.db, vouch("0"))
}

// Disable stops recording, and keeps the records for [History.Log]. No time
// before the next Enable can be restored.
func (h *History) Disable(ctx context.Context) error {
	for _, event := range append([]string{probe}, events...) {
		if err := exec(ctx, h.db, dropTrigger(event)); err != nil {
			return failed("disable", err, "TRIGGER ON data_buckets")
		}
	}
	return failed("disable", unlessNoTable(exec(ctx, h.db, unmark)), "SELECT, DELETE ON "+table)
}
