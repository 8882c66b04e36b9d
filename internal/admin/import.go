package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket"
)

// ImportOptions say how to read a file, and what to do with its buckets.
type ImportOptions struct {
	CSV  bool   // or else one JSON object a line
	Only Target // takes only its buckets
	// Key takes only the buckets with that key. In CSV with no key column it is
	// every row's key, and then its dots nest.
	Key   string
	Value *string          // every row's value, in CSV with no value column
	As    databucket.Scope // stores one owner's buckets under this one

	Overwrite bool // also replaces live buckets; a row that has a was ignores it
	Replace   bool // leaves each owner in the file with exactly the file's buckets
	Force     bool // also overwrites a bucket that changes after the preview, unless its row has a was
	MaxRows   int  // 0 is no limit
}

// A sighting is a line in 16 bytes, so that millions can be checked for repeats.
type sighting struct {
	bucket        uint64 // a hash of its scope and key
	content, line uint32 // a hash of its value and expiry, and its number
}

// An importer checks the lines of a file, and hands on those that are chosen.
type importer struct {
	*planner
	options  ImportOptions
	progress Progress
	take     func(context.Context, step) error

	bad                   BadLines
	seed                  maphash.Seed
	seen                  []sighting
	lines, chosen, dotted int64
	owner                 databucket.Scope // the first one chosen
	filterKey             string
}

// PlanImport checks a whole file, and plans to store its buckets. If any line is
// bad, the error is a [*BadLines]. Memory grows by 16 bytes a line, or twice that with Replace.
func (a *Admin) PlanImport(ctx context.Context, r io.Reader, o ImportOptions, progress Progress) (*Plan, error) {
	switch {
	case o.Replace && o.Key != "":
		return nil, errors.New("--replace with --key would delete the owner's other keys; give --overwrite")
	case o.Value != nil && !o.CSV:
		return nil, errors.New("--value is for a CSV file")
	case o.Only.Player != nil && o.As != databucket.Scope{}:
		return nil, errors.New("--as needs one owner's buckets, and a player is many owners")
	}
	return a.plan(ctx, o.Only, func(p *planner) error {
		m := &importer{planner: p, options: o, progress: progress, take: p.propose, seed: maphash.MakeSeed(), filterKey: o.Key}
		if o.Replace {
			return m.replace(ctx, r)
		}
		if err := m.read(ctx, r); err != nil {
			return err
		}
		if err := p.comparePending(ctx); err != nil {
			return err
		}
		if m.chosen == 0 {
			p.Warnings = append(p.Warnings, m.whyEmpty())
		}
		if p.uneditedAbsent > 0 {
			p.Warnings = append(p.Warnings, fmt.Sprintf("for %s whose value equals its was, there is no bucket now, and none is made; to add a bucket, leave was empty", Count(p.uneditedAbsent, "row")))
		}
		if p.uneditedExpiry > 0 {
			p.Warnings = append(p.Warnings, fmt.Sprintf("for %s whose value equals its was, the bucket has another expiry, which stays; to write only an expiry, use a file from export", Count(p.uneditedExpiry, "row")))
		}
		if p.editedExpiry > 0 {
			p.Warnings = append(p.Warnings, fmt.Sprintf("for %s, the bucket has another expiry now, and gets the file's; to keep the buckets' own, remove the expires column", Count(p.editedExpiry, "edited row")))
		}
		return nil
	})
}

func (m *importer) whyEmpty() string {
	if m.lines == 0 {
		return "the file is empty"
	}
	return "none of the file's " + Count(m.lines, "bucket") + " has that scope and key"
}

func (m *importer) read(ctx context.Context, r io.Reader) (err error) {
	if m.options.CSV {
		err = m.readCSV(ctx, DecodeText(r))
	} else {
		m.bad.format = `; the format is that of export, one JSON object a line: {"scope":"client:42","key":"k","value":"v","expires":0}; for CSV, give --csv`
		err = eachLine(DecodeText(r), func(number int, line []byte) error {
			b, bad := parseJSONLine(line)
			return m.consider(ctx, number, storing(b), bad)
		})
	}
	if err != nil {
		return err
	}
	slices.SortFunc(m.seen, func(a, b sighting) int { return cmp.Or(cmp.Compare(a.bucket, b.bucket), cmp.Compare(a.line, b.line)) })
	for i := 1; i < len(m.seen); i++ {
		if earlier, this := m.seen[i-1], m.seen[i]; this.bucket == earlier.bucket && this.content != earlier.content {
			m.bad.add(int(this.line), fmt.Errorf("the same bucket as line %d, with another value or expiry", earlier.line))
		}
	}
	if m.seen = nil; m.bad.Count > 0 {
		return &m.bad
	}
	if m.dotted > 0 {
		m.Warnings = append(m.Warnings, Count(m.dotted, "key")+" with a dot will be stored as written, not nested; read such a key with --literal")
	}
	return nil
}

func (m *importer) readCSV(ctx context.Context, r io.Reader) error {
	s := &sheet{admin: m.admin, options: m.options, scopes: map[string]databucket.Scope{}, namer: m.admin.NewNamer(), now: time.Now()}
	return eachRow(r, func(line int, cells []string, bad error) error {
		if s.columns == nil {
			isHeader := true
			if bad == nil {
				isHeader, bad = s.readHeader(cells)
			}
			if bad != nil {
				return fmt.Errorf("line %d: %w", line, bad)
			}
			if !s.has("key") {
				m.filterKey = ""
			}
			if m.HasWas = s.has("was"); m.HasWas && m.options.Overwrite {
				m.Warnings = append(m.Warnings, "the file has a was column, which decides what is overwritten")
			}
			if isHeader {
				return nil
			}
		}
		var next step
		if bad == nil {
			next, bad = s.step(ctx, cells)
			if _, ofFile := errors.AsType[badRow](bad); bad != nil && !ofFile {
				return bad
			}
		}
		return m.consider(ctx, line, next, bad)
	})
}

// consider takes a line's step, or the reason that it has none.
func (m *importer) consider(ctx context.Context, line int, s step, bad error) error {
	a, o := m.admin, m.options
	if m.lines++; o.MaxRows > 0 && m.lines > int64(o.MaxRows) {
		return fmt.Errorf("the file has over %s", Count(int64(o.MaxRows), "row"))
	}
	m.progress.report("checking", m.lines)
	if bad == nil {
		bad = a.checkStep(s)
	}
	if bad != nil {
		m.bad.add(line, bad)
		return nil
	}
	if !o.Only.Has(s.Scope.Scope, s.Key) || m.filterKey != "" && a.fold(s.Key) != a.fold(m.filterKey) {
		return nil
	}
	m.chosen++
	m.owner = cmp.Or(m.owner, s.Scope.Scope)
	if o.As != (databucket.Scope{}) && s.Scope.Scope != m.owner {
		return fmt.Errorf("--as needs one owner's buckets, and the file has %s and %s; choose with --scope", m.owner, s.Scope)
	}
	s.Scope.Scope = cmp.Or(o.As, s.Scope.Scope)
	if !s.unedited {
		if strings.Contains(s.Key, ".") {
			m.dotted++
		}
		content := struct {
			string
			int64
		}{s.New.Value, UnixExpiry(s.New.Expires)}
		m.seen = append(m.seen, sighting{maphash.Comparable(m.seed, rowName{s.Scope.Scope, a.fold(s.Key)}), uint32(maphash.Comparable(m.seed, content)), uint32(line)})
	}
	switch {
	case m.bad.Count > 0: // there will be no plan
		return nil
	case s.Path != "":
		if err := a.checkCharset(ctx, Query{Target: One(s.Scope.Scope), Key: s.Key}, "value"); err != nil {
			return err
		}
	case hasExpired(s.New.Expires) && !s.unedited && s.Was != nil && !s.Was.Absent:
		s.Left = rowExpired // the game may have renewed the bucket, so the edit must not go unseen
	case hasExpired(s.New.Expires) && !s.unedited && !o.Replace:
		m.Expired++
		return nil
	}
	s.IfAbsent, s.Force = s.Was == nil && !o.Overwrite && !o.Replace, o.Force
	return m.take(ctx, s)
}
