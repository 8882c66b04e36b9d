package web

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/words"
)

// withNames calls write on each row with its owner's name, and holds only a few rows at a time.
func withNames[T any](v *visit, rows iter.Seq2[T, error], scopeOf func(T) databucket.Scope, write func(T, string) error) error {
	var batch []T
	var scopes []databucket.Scope
	flush := func() error {
		names, err := v.Admin.Names(v.ctx, scopes...)
		for i := 0; i < len(batch) && err == nil; i++ {
			err = write(batch[i], names[scopes[i]])
		}
		batch, scopes = batch[:0], scopes[:0]
		return err
	}
	for row, err := range rows {
		if err != nil {
			return err
		}
		if batch, scopes = append(batch, row), append(scopes, scopeOf(row)); len(batch) == spanRows {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

// bucketsCSV has the column "was", so that the file can be edited and uploaded while players go on.
func (v *visit) bucketsCSV() error {
	s, err := v.subject()
	if err != nil {
		return err
	}
	query := admin.Query{Target: s.Shown(), Key: v.form.Get("key"), Prefix: v.form.Get("prefix")}
	buckets := v.Admin.Buckets(v.ctx, query, nil) // Health names the rows that have no scope
	if v.text("pattern") != "" {
		buckets = func(yield func(databucket.Bucket, error) bool) {
			row, _, _ := strings.Cut(query.Key, ".") // a sheet has whole rows
			v.Admin.PatternHolders(v.ctx, row)(func(h admin.Holder, err error) bool { return yield(h.Bucket, err) })
		}
	}
	if v.text("top") != "" {
		top, err := v.top(query.Key)
		if err != nil {
			return err
		}
		buckets = func(yield func(databucket.Bucket, error) bool) {
			slices.Values(top)(func(b databucket.Bucket) bool { return yield(b, nil) })
		}
	}
	return v.download("buckets.csv", func(w io.Writer) error {
		sheet := bucketfile.NewSheet(w, bucketfile.Columns{Name: true, Was: true})
		if err := withNames(v, buckets, bucketScope, sheet.Write); err != nil {
			return err
		}
		return sheet.Flush()
	})
}

func (v *visit) searchCSV() error {
	found, err := v.find(v.text("q"), maxRows)
	if err != nil {
		return err
	}
	if found.MoreOwners || found.MoreKeys {
		return mistake("That finds over %s. Type more of the name or key.", words.Count(maxRows, "row"))
	}
	return v.download("search.csv", func(w io.Writer) error {
		sheet := bucketfile.NewReport(w, "scope", "name", "key")
		for _, o := range found.Owners {
			if err := sheet.Write(o.Scope.String(), o.Name, ""); err != nil {
				return err
			}
		}
		for _, key := range found.Keys {
			if err := sheet.Write("", "", key); err != nil {
				return err
			}
		}
		return sheet.Flush()
	})
}

func (v *visit) timelineCSV() error {
	s, err := v.subject()
	if err != nil {
		return err
	}
	f, err := v.filter(s.Shown())
	if err != nil {
		return err
	}
	return v.download("timeline.csv", func(w io.Writer) error {
		sheet := bucketfile.NewRecordSheet(w, true)
		if err := withNames(v, v.history.Log(v.ctx, f), func(r history.Record) databucket.Scope { return r.Scope }, sheet.Write); unlessNeverOn(err) != nil {
			return err
		}
		return sheet.Flush()
	})
}

func (v *visit) operationsCSV() error {
	return v.download("operations.csv", func(w io.Writer) error {
		sheet := bucketfile.NewReport(w, "operation", "at", "author", "action", "reason", "records", "undone")
		for cursor := int64(0); ; {
			operations, next, err := v.listOperations(cursor, pageRows)
			for i := 0; i < len(operations) && err == nil; i++ {
				op := operations[i]
				err = sheet.Write(fmt.Sprint(op.ID), op.When.Exact, op.Author, op.Command, op.Reason, fmt.Sprint(op.Records), fmt.Sprint(op.Undone))
			}
			if err != nil {
				return err
			}
			if cursor = next; cursor == 0 {
				return sheet.Flush()
			}
		}
	})
}

func (v *visit) healthCSV() error {
	e := v.examination()
	select {
	case <-e.ended:
	case <-v.ctx.Done():
		return v.ctx.Err()
	}
	findings, err := v.health.result(e)
	if err != nil {
		return err
	}
	return v.download("health.csv", func(w io.Writer) error {
		sheet := bucketfile.NewReport(w, "state", "check", "found", "remedy")
		for _, f := range worstFirst(findings) {
			if err := sheet.Write(strings.ToLower(f.State), f.Check, f.Found, f.Remedy); err != nil {
				return err
			}
		}
		return sheet.Flush()
	})
}

func (v *visit) changeCSV() error {
	c, err := v.findChange(v.r.PathValue("id"))
	if err != nil {
		return err
	}
	s, which := c.state(), cmp.Or(v.text("rows"), writtenRows)
	if s.stage != previewing && (s.stage != applied || which != leftRows) {
		return v.redirect(v.to("/changes/" + c.id))
	}
	return v.rowsCSV(c.rows(s, which))
}

func (v *visit) leftCSV() error {
	operation, err := parseID(v.text("operation"))
	if err != nil {
		return err
	}
	return v.rowsCSV(v.leftBy(operation))
}

func (v *visit) rowsCSV(all rows) error {
	cells := func(s history.State) (value, expires string) {
		if !s.Exists {
			return "(absent)", ""
		}
		return s.Value, cmp.Or(exactly(s.Expires), "never")
	}
	return v.download("change.csv", func(w io.Writer) error {
		sheet := bucketfile.NewReport(w, "scope", "name", "key", "now", "wanted", "now_expires", "wanted_expires", "note")
		err := withNames(v, all, rowScope, func(r admin.Change, name string) error {
			now, nowExpires := cells(r.Now)
			wanted, wantedExpires := cells(r.New)
			if r.Undoes != nil && !r.Writes || isUnread(r) { // the note says what stands in the way
				wanted, wantedExpires = "", ""
			}
			if isUnread(r) {
				now = ""
			}
			note := rowNote(r)
			if r.NewKey != "" && r.Writes {
				note = "renamed to " + r.NewKey
			}
			return sheet.Write(r.Scope.String(), name, r.Key, now, wanted, nowExpires, wantedExpires, note)
		})
		if err != nil {
			return err
		}
		return sheet.Flush()
	})
}
