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

	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/when"
	"github.com/databucket/databucket/internal/words"
)

// ImportOptions say how to read a file, and what to do with its buckets.
type ImportOptions struct {
	CSV  bool   // or else one JSON object a line
	Only Target // takes only its buckets
	// Key takes only the buckets with that key. In CSV with no key column it is
	// every row's key, and then its dots nest.
	Key   string
	Value *string // every row's value, in CSV with no value column
	As    Target  // stores the buckets of one owner, or of one player, under another

	Overwrite bool // also replaces live buckets; a row that has a was ignores it
	Replace   bool // leaves each owner in the file, and all of a player in Only, with exactly the file's buckets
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

	bad           bucketfile.BadLines
	seed          maphash.Seed
	seen          []sighting
	lines, chosen int64
	spaced        Sample // the keys that begin or end with a space
	fileOwners
}

// PlanImport checks a whole file, and plans to store its buckets. If any line is bad, the
// error is a [*bucketfile.BadLines]. Memory grows by 16 bytes a line, or twice that with Replace.
func (a *Admin) PlanImport(ctx context.Context, r io.Reader, o ImportOptions, progress Progress) (*Plan, error) {
	target := cmp.Or(o.As, o.Only)
	return a.plan(ctx, target, func(p *planner) error {
		switch {
		case o.Replace && o.Key != "":
			return errors.New("--replace with --key would delete the owner's other keys; give --overwrite")
		case o.Value != nil && !o.CSV:
			return errors.New("--value is for a CSV file")
		case o.As != Target{} && o.As.Player == nil && !o.As.One():
			return fmt.Errorf("--as needs one owner or player, and %s is many", o.As)
		case o.Only.Player != nil && o.As.One():
			return errors.New("a player is many owners, so --as needs a player too")
		}
		m := &importer{planner: p, options: o, progress: progress, take: p.propose, seed: maphash.MakeSeed(), fileOwners: a.newFileOwners()}
		if o.Replace {
			return m.replace(ctx, r)
		}
		if err := m.read(ctx, r); err != nil {
			return err
		}
		if m.chosen == 0 {
			p.warn("%s", m.whyEmpty())
		}
		return nil
	})
}

func (m *importer) whyEmpty() string {
	if m.lines == 0 {
		return "the file is empty"
	}
	return "none of the file's " + words.Count(m.lines, "bucket") + " has that scope and key"
}

func (m *importer) read(ctx context.Context, r io.Reader) error {
	o := m.options
	rows := func(visit bucketfile.Visitor) error {
		return bucketfile.ReadSheet(r, bucketfile.Defaults{Key: o.Key, Value: o.Value, Now: m.admin.Now()}, visit)
	}
	if !o.CSV {
		rows = func(visit bucketfile.Visitor) error { return bucketfile.ReadJSON(r, visit) }
	}
	visit := func(row bucketfile.Row, bad error) error {
		if m.lines++; o.MaxRows > 0 && m.lines > int64(o.MaxRows) {
			return fmt.Errorf("the file has over %s", words.Count(int64(o.MaxRows), "row"))
		}
		m.progress.report("checking", m.lines)
		if bad != nil {
			if !o.CSV {
				m.bad.Advice = bucketfile.JSONAdvice + "; for CSV, give --csv"
			}
			m.bad.Add(row.Line, bad)
			return nil
		}
		return m.consider(ctx, row)
	}
	err := rows(visit)
	if err == nil {
		err = m.finishPlayer(ctx)
	}
	if err != nil {
		return err
	}
	slices.SortFunc(m.seen, func(a, b sighting) int { return cmp.Or(cmp.Compare(a.bucket, b.bucket), cmp.Compare(a.line, b.line)) })
	for i := 1; i < len(m.seen); i++ {
		if earlier, this := m.seen[i-1], m.seen[i]; this.bucket == earlier.bucket && this.content != earlier.content {
			m.bad.Add(int(this.line), fmt.Errorf("the same bucket as line %d, with another value or expiry", earlier.line))
		}
	}
	if m.seen = nil; m.spaced.N > 0 {
		m.warn("%s will be stored as written, with a space before or after the key", m.spaced.Describe(""))
	}
	return m.bad.OrNil()
}

// consider finds out whose a row is, and takes it if it is chosen.
func (m *importer) consider(ctx context.Context, row bucketfile.Row) error {
	a, o := m.admin, m.options
	if row.Was != nil && o.Replace {
		return errors.New("a file with a was column writes only its edited rows, so it cannot replace an owner's buckets; take one from export")
	}
	m.HasWas = row.Was != nil
	s := stepFor(row)
	var err error
	if s.Scope.Scope, err = m.scopeOf(ctx, row); err == nil {
		err = a.checkStep(s)
	}
	if err != nil {
		return m.blame(row, err)
	}
	if o.Key != "" && !row.Nested && a.fold(s.Key) != a.fold(o.Key) {
		return nil
	}
	if !o.Only.Has(s.Scope.Scope, s.Key) {
		m.passOver(o.Only, s)
		return nil
	}
	switch m.noteOwner(s, row.Name); {
	case o.As.Player != nil:
		return m.holdBack(row.Line, s)
	case o.As.One() && s.Scope.Scope != m.first:
		return fmt.Errorf("--as needs one owner's buckets, and the file has %s and %s; choose with --scope, or give --as player:NAME", m.first, s.Scope)
	case o.As.One():
		s.Scope.Scope = o.As.Scope
	default:
		if err := m.checkName(ctx, row, s.Scope.Scope); err != nil {
			return m.blame(row, err)
		}
	}
	return m.accept(ctx, row.Line, s)
}

// blame notes an error as a fault of the file, unless it is the database's.
func (m *importer) blame(row bucketfile.Row, err error) error {
	if isFailure(err) {
		return err
	}
	m.bad.Add(row.Line, err)
	return nil
}

// stepFor returns a step that changes what a row's editor changed, and nothing else.
func stepFor(row bucketfile.Row) step {
	s := step{Key: row.Key, New: State{Exists: true, Value: row.Value, Expires: row.Expires}, KeepValue: row.KeepValue, KeepExpiry: row.KeepExpiry}
	if row.BlankValue {
		s.IfFilled = blankValue
	}
	if row.BlankExpiry {
		s.IfExpiring = blankExpiry
	}
	if row.Nested {
		s.Key, s.Path = splitPath(row.Key) // as in set
	}
	switch was := row.Was; {
	case was == nil:
	case was.Checked:
		s.Was = &prior{State: State{Exists: true, Value: was.Value, Expires: was.Expires}, AnyValue: row.KeepValue, AnyExpiry: row.KeepExpiry}
	default:
		// An empty cell cannot say whether the bucket was empty, or the row is new.
		s.Was = &prior{State: State{Exists: true, Value: was.Value}, AnyExpiry: true, OrAbsent: !was.Exists}
		if was.Exists && !row.KeepExpiry {
			s.expiryCell, s.IfExpiring = &row.Expires, ""
		}
		s.KeepExpiry, s.unchecked = s.KeepExpiry || was.Exists || row.KeepValue, true
	}
	return s
}

// accept takes a step whose owner is settled.
func (m *importer) accept(ctx context.Context, line int, s step) error {
	a, o := m.admin, m.options
	m.chosen++
	edited := !s.KeepValue || !s.KeepExpiry
	if edited {
		if strings.Contains(s.Key, ".") {
			m.Dotted++
		}
		if words.Tidy(s.Key) != s.Key {
			m.spaced.Add(s.Key)
		}
		content := struct {
			string
			int64
		}{s.New.Value, when.Unix(s.New.Expires)}
		m.seen = append(m.seen, sighting{maphash.Comparable(m.seed, rowName{s.Scope.Scope, a.fold(s.Key)}), uint32(maphash.Comparable(m.seed, content)), uint32(line)})
	}
	switch {
	case m.bad.Count > 0: // there will be no plan
		return nil
	case s.Path != "":
		if err := a.checkCharset(ctx, Query{Target: One(s.Scope.Scope), Key: s.Key}, "value"); err != nil {
			return err
		}
	case s.KeepExpiry || !hasExpired(s.New.Expires, a.Now()):
	case s.Was != nil && !s.Was.OrAbsent:
		s.Left = rowExpired
	case !o.Replace:
		m.Expired++
		return nil
	}
	s.IfAbsent, s.Force = s.Was == nil && !o.Overwrite && !o.Replace, o.Force
	return m.take(ctx, s)
}
