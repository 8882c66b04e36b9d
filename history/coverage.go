package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A Gap is a time in which changes may have gone unrecorded.
type Gap struct {
	// From is the last moment at which history is known to have worked: usually
	// that of the last record before the gap. It is zero if there is none.
	From time.Time
	// To is zero if history is not recording now.
	To time.Time
}

// Gaps returns the gaps that lie among the records or after them, oldest first.
// There are none if history has never been enabled. It needs the privileges of
// [History.Status].
func (h *History) Gaps(ctx context.Context) ([]Gap, error) {
	s, err := h.inspect(ctx)
	var gaps []Gap
	if err == nil {
		gaps, err = h.gaps(ctx, s)
	}
	// The time before the first Enable is stored as a gap too.
	return slices.DeleteFunc(gaps, func(g Gap) bool { return g.From.IsZero() && !g.To.IsZero() }), failed("gaps", err, statusGrant)
}

// gaps returns those that Enable has stored, and those that have come since.
func (h *History) gaps(ctx context.Context, s findings) (gaps []Gap, err error) {
	if !s.hasTable {
		return nil, nil
	}
	stored, err := sqlconn.Select[struct{ Began, Ended int64 }](ctx, h.db, "SELECT old_value AS began, "+micros("at")+" AS ended FROM "+table+" WHERE "+isGap+" ORDER BY id DESC")
	if err != nil {
		return nil, err
	}
	var known time.Time
	for _, g := range stored {
		known = time.UnixMicro(g.Ended)
		gaps = append(gaps, Gap{timeOrZero(g.Began), known})
	}
	newest := func(condition string) (time.Time, error) {
		at, err := one[int64](ctx, h.db, "SELECT "+micros("at")+" FROM "+table+" FORCE INDEX (by_time) WHERE "+condition+" ORDER BY at DESC LIMIT 1")
		return timeOrZero(at), err
	}
	// Loading a backup makes a gap without an Enable, and earlier releases stored none.
	last, err := newest("id > 0 AND at < '" + sqlTime(s.began) + "'")
	if last.After(known) {
		gaps = append(gaps, Gap{last, s.began})
	}
	if err != nil || !s.gapless.IsZero() {
		return gaps, err
	}
	last = s.began // the other triggers have gone on, so nothing shows when one was lost
	if !s.lostATrigger || last.IsZero() {
		last, err = newest("TRUE")
	}
	return append(gaps, Gap{From: last}), err
}

func timeOrZero(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}

// markStart is the statement that says that recording has begun now, and stores the gaps before it.
func markStart(gaps []Gap, now time.Time) string {
	if len(gaps) == 0 {
		gaps = []Gap{{}}
	}
	statement := "REPLACE INTO " + table + " (id, at, old_value) VALUES (" + markID + ", '" + sqlTime(now) + "', NULL)"
	for _, g := range gaps {
		if g.To.IsZero() {
			g.To = now
		}
		statement += fmt.Sprintf(", (%d, '%s', %d)", firstGapID-g.To.UnixMicro(), sqlTime(g.To), max(0, g.From.UnixMicro()))
	}
	return statement
}

var errBackwardWindow = invalid("the window ends before it begins")

// checkCovers makes sure that every change since a time has its record.
func (h *History) checkCovers(ctx context.Context, at, until time.Time) error {
	now, err := h.Now(ctx)
	if err != nil {
		return err
	}
	s, err := h.inspect(ctx)
	if err == nil {
		err = s.checkRecording()
	}
	switch {
	case err != nil:
		return err
	case at.Before(s.Since):
		return &CoverageError{s.Since}
	case at.After(now):
		return fmt.Errorf("%w: by the database's clock it is in the future", ErrNotCovered)
	case !until.IsZero() && !until.After(at):
		return errBackwardWindow
	}
	return nil
}

func (s *findings) checkRecording() error {
	switch {
	case len(s.Problems) > 0:
		return fmt.Errorf("%w: %s", ErrNotCovered, strings.Join(s.Problems, "; "))
	case s.Since.IsZero():
		return fmt.Errorf("%w: it is not enabled", ErrNotCovered)
	}
	return nil
}
