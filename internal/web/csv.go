package web

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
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
	query := admin.Query{Target: s.WithAccount(), Key: v.form.Get("key"), Prefix: v.form.Get("prefix")}
	buckets := v.Admin.Buckets(v.ctx, query, nil) // Health names the rows that have no scope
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
		sheet := admin.NewBucketCSV(w, admin.CSVColumns{Name: true, Was: true})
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
		return mistake("That finds over %s. Type more of the name or key.", admin.Count(maxRows, "row"))
	}
	return v.download("search.csv", func(w io.Writer) error {
		sheet := admin.NewReportCSV(w, "scope", "name", "key")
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
	f, err := v.filter(s)
	if err != nil {
		return err
	}
	return v.download("timeline.csv", func(w io.Writer) error {
		sheet := admin.NewRecordCSV(w, true)
		if err := withNames(v, v.Admin.History.Log(v.ctx, f), func(r history.Record) databucket.Scope { return r.Scope }, sheet.Write); unlessNeverOn(err) != nil {
			return err
		}
		return sheet.Flush()
	})
}

func (v *visit) operationsCSV() error {
	return v.download("operations.csv", func(w io.Writer) error {
		sheet := admin.NewReportCSV(w, "operation", "at", "author", "action", "reason", "records", "undone")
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
	findings, _, err := v.health.results(e)
	if err != nil {
		return err
	}
	return v.download("health.csv", func(w io.Writer) error {
		sheet := admin.NewReportCSV(w, "state", "check", "found", "remedy")
		for _, f := range findings {
			state := "problem"
			if f.OK {
				state = "ok"
			}
			if err := sheet.Write(state, f.Check, f.Found, f.Remedy); err != nil {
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
	s := c.state()
	rows := s.writes
	if v.text("left") != "" {
		rows = s.left
	} else if s.stage != previewing {
		return v.redirect(v.to("/changes/" + c.id))
	}
	cells := func(r row, s history.State) (value, expires string) {
		switch {
		case r.Unread:
			return "", ""
		case !s.Exists:
			return "(absent)", ""
		}
		return s.Value, cmp.Or(exactly(s.Expires), "never")
	}
	return v.download("change.csv", func(w io.Writer) error {
		sheet := admin.NewReportCSV(w, "scope", "name", "key", "now", "wanted", "now_expires", "wanted_expires", "note")
		err := withNames(v, rows.all(), row.scope, func(r row, name string) error {
			now, nowExpires := cells(r, r.Now)
			wanted, wantedExpires := cells(r, r.New)
			return sheet.Write(r.Scope, name, r.Key, now, wanted, nowExpires, wantedExpires, r.Note)
		})
		if err != nil {
			return err
		}
		return sheet.Flush()
	})
}
