package admin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/when"
	"github.com/databucket/databucket/internal/words"
)

// This file has the entry points from before every change was a [Plan]. It goes once the page has moved.

type old struct {
	Store   *databucket.Store
	History *history.History
	DB      *sqlconn.Client
}

// Open is Dial.
func Open(ctx context.Context, config Config) (*Admin, error) {
	a, err := Dial(ctx, config)
	if err != nil {
		return nil, err
	}
	return a, a.FillOld(ctx)
}

// FillOld opens everything.
func (a *Admin) FillOld(ctx context.Context) error {
	h, err := a.OpenHistory(ctx)
	err = cmp.Or(err, a.CheckTable(ctx))
	a.old = old{a.store, h, a.db}
	return err
}

// Begin is old.
func (a *Admin) Begin(ctx context.Context, l Label) (history.Operation, error) {
	return a.begin(ctx, l)
}

// Recorded is old.
func (a *Admin) Recorded(ctx context.Context, op history.Operation) int64 { return a.recorded(ctx, op) }

// WithAccount is Shown.
func (t Target) WithAccount() Target { return t.Shown() }

// Warnings is old.
func (w *Warner) Warnings(ctx context.Context) []string {
	warnings := w.finish(ctx)
	if len(w.playing) > 0 {
		warnings = append(warnings, ListOwners(w.playing, "is", "are")+" "+InGameAdvice)
	}
	return warnings
}

// An Erasure is old.
type Erasure struct {
	*Plan
	GlobalKeys []string
}

// Erased is old.
type Erased struct{ Buckets, Records, Holds int64 }

// PlanErase is PlanErasure.
func (a *Admin) PlanErase(ctx context.Context, player *Player, progress Progress) (*Erasure, error) {
	p, err := a.PlanErasure(ctx, Target{Player: player}, progress)
	if err != nil {
		return nil, err
	}
	return &Erasure{p, p.Taken}, nil
}

// Apply is old.
func (e *Erasure) Apply(ctx context.Context, l Label, progress Progress) (Erased, error) {
	r, err := e.Plan.Apply(ctx, l, progress, nil)
	return Erased{r.Deleted, r.Records, r.Holds}, err
}

// ParseTTL is when.ParseExpiry.
func ParseTTL(text string) (databucket.Expiry, error) {
	now := time.Now()
	at, err := when.ParseExpiry(text, now)
	if at.IsZero() {
		return databucket.Expiry{}, err
	}
	return databucket.TTL(at.Sub(now)), nil
}

// These have moved.
type (
	BadLines   = bucketfile.BadLines
	CSVColumns = bucketfile.Columns
)

// These have moved.
var (
	Count         = words.Count
	ExactTime     = when.Exact
	ParseTime     = when.Parse
	NewBucketCSV  = bucketfile.NewSheet
	NewRecordCSV  = bucketfile.NewRecordSheet
	NewReportCSV  = bucketfile.NewReport
	ErrNoSuchName = errors.New("no such name")
)

// Is is old.
func (e *NameError) Is(err error) bool {
	return err == ErrNoSuchName && !e.NoTable && len(e.Matches) == 0
}
