package web

import (
	"fmt"
	"slices"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

// A recordList is one page of a timeline or a span, with the state of its form.
type recordList struct {
	History       historyState
	Records       []shownRecord
	GapsBelow     []shownGap
	MayUndo       bool
	Since, Until  string // as their fields show them
	Elsewhere     int64  // ticked, and not on this page
	Ticked        string // those, packed
	Newest, Older *jump
	Self, CSV     string

	next int64 // the cursor of the older page
}

type shownRecord struct {
	history.Record
	When              moment
	Owner             owner
	Diff              diff
	GapsAbove         []shownGap
	Possible          bool // its key may be someone else's
	Tickable, Ticked  bool
	Only              *jump // to its writer's changes
	Restore, Timeline string
}

// Tick is the name of its checkbox.
func (r shownRecord) Tick() string { return fmt.Sprint(tickPrefix, r.ID) }

// filter reads the fields that choose records.
func (v *visit) filter(t admin.Target) (f history.Filter, err error) {
	f = t.Filter()
	f.Key, f.Who = v.form.Get("key"), v.text("who")
	if f.Operation, err = v.id("operation"); err != nil {
		return f, err
	}
	return f, v.window(&f)
}

// readRecords fills in a page of them, from the cursor in the field "before".
func (v *visit) readRecords(list *recordList, f history.Filter, limit int) error {
	cursor, err := v.id("before")
	if err != nil {
		return err
	}
	records, next, err := v.history.Page(v.ctx, f, cursor, limit)
	if err = unlessNeverOn(err); err != nil {
		return blameInput(err)
	}
	ownerOf, err := ownersOf(v, records, func(r history.Record) databucket.Scope { return r.Scope })
	for _, r := range records {
		list.Records = append(list.Records, v.showRecord(r, ownerOf(r.Scope)))
	}
	if list.next = next; err != nil || f.Operation != 0 {
		return err
	}
	return v.placeGaps(list, f, cursor)
}

func (v *visit) showRecord(r history.Record, o owner) shownRecord {
	shown := shownRecord{Record: r, When: v.moment(r.At), Owner: o}
	switch expired := !r.Old.Expires.IsZero() && r.Old.Expires.Unix() < r.At.Unix(); {
	case r.IsPurge():
		shown.Diff = diff{Expired: &expiredBucket{clip(r.Old.Value, shownBytes), v.moment(r.Old.Expires)}, Clipped: len(r.Old.Value) > shownBytes}
	case expired: // so to the game there was no bucket
		shown.Diff = v.diff(history.State{}, r.New)
	default:
		shown.Diff = v.diff(r.Old, r.New)
	}
	if shown.Diff.Clipped {
		shown.Diff.Whole = v.to(fmt.Sprint("/record/", r.ID))
	}
	return shown
}

// finishList fills in the form, once the list has its records and knows which can be ticked.
func (v *visit) finishList(list *recordList) {
	ticks, err := v.ticks()
	v.correctable(err)
	for i := range list.Records {
		r := &list.Records[i]
		if at, found := slices.BinarySearch(ticks, r.ID); found {
			r.Ticked, ticks = true, slices.Delete(ticks, at, at+1)
		}
	}
	list.Elsewhere, list.Ticked = int64(len(ticks)), packIDs(ticks)
	list.Since, list.Until = v.timeField(v.text("since")), v.timeField(v.text("until"))
	list.Self, list.CSV = v.here(), v.with("/timeline.csv", v.r.URL.Query(), "before", "")
	if v.text("before") != "" {
		list.Newest = v.jump(list.MayUndo, "Newest", "before", "")
	}
	if list.next != 0 {
		list.Older = v.jump(list.MayUndo, "Older", "before", fmt.Sprint(list.next))
		list.Older.Next = true
	}
}
