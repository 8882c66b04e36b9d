package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
)

// A spool is the lines of a file that an import has checked and chosen.
type spool struct {
	selection owners.Selection
	key       string
	as        databucket.Scope

	file  *os.File
	size  int64
	lines map[databucket.Scope][]span // nil unless owners are replaced
}

type span struct{ start, size int64 }

func (s *spool) parse(line []byte) (databucket.Bucket, error) {
	b, err := parseRecord(line)
	b.Scope = cmp.Or(s.as, b.Scope)
	return b, err
}

// bucketsOf returns an owner's live buckets, by their folded keys.
func (s *spool) bucketsOf(scope databucket.Scope, fold func(string) string) (map[string]databucket.Bucket, error) {
	found := map[string]databucket.Bucket{}
	for _, at := range s.lines[scope] {
		line := make([]byte, at.size)
		_, readErr := s.file.ReadAt(line, at.start)
		b, err := s.parse(line)
		if err = errors.Join(readErr, err); err != nil {
			return nil, err
		}
		if !hasExpired(b) {
			found[fold(b.Key)] = b
		}
	}
	return found, nil
}

// A sighting is a line in 16 bytes, so that millions can be checked for repeats.
type sighting struct {
	bucket        uint64 // a hash of its scope and key
	content, line uint32 // a hash of its value and expiry, and its number
}

// complaints names the first few bad lines of each sort, and counts them all.
type complaints struct {
	progress   *progress
	bad, shown int64
	bySort     map[string]int
}

func (c *complaints) add(line int, why string) {
	c.bad++
	if c.shown == 20 {
		return
	}
	sort := fmt.Sprintf("%.16s", why)
	c.bySort[sort]++
	if c.bySort[sort] <= 3 {
		c.shown++
		c.progress.note("line %d: %s", line, why)
	}
}

func (c *complaints) err() error {
	if c.bad == 0 {
		return nil
	}
	text := count(c.bad, "bad line")
	if c.shown < c.bad {
		text += fmt.Sprintf(", of which %d are shown", c.shown)
	}
	return errors.New(text + `; the format is that of export, one JSON object a line: {"scope":"client:42","key":"k","value":"v","expires":0}`)
}

// fill checks a whole file, and spools the lines that are chosen.
func (a *app) fill(ctx context.Context, s *spool, r io.Reader) error {
	fold, err := a.keyFolding(ctx)
	if err != nil {
		return err
	}
	var seen []sighting
	var dotted int64
	var owner databucket.Scope
	bad, out := complaints{progress: &a.progress, bySort: map[string]int{}}, bufio.NewWriter(s.file)
	seed, done := maphash.MakeSeed(), a.progress.count("checking", "line")
	err = eachLine(r, func(number int, line []byte) error {
		done.Add(1)
		b, err := parseRecord(line)
		if err == nil {
			err = a.store.Check(b)
		}
		if err != nil {
			bad.add(number, strings.TrimPrefix(strings.TrimPrefix(err.Error(), "databucket: "), "check "))
			return nil
		}
		if !s.selection.Has(b.Scope) || s.key != "" && fold(b.Key) != fold(s.key) {
			return nil
		}
		owner = cmp.Or(owner, b.Scope)
		if s.as != (databucket.Scope{}) && b.Scope != owner {
			return fmt.Errorf("--as needs one owner's buckets, and the file has %s and %s; choose with --scope", owner, b.Scope)
		}
		if strings.Contains(b.Key, ".") {
			dotted++
		}
		seen = append(seen, sighting{
			maphash.Comparable(seed, databucket.Bucket{Scope: b.Scope, Key: fold(b.Key)}),
			uint32(maphash.Comparable(seed, state{b.Value, b.Expires.Unix()})), uint32(number),
		})
		if scope := cmp.Or(s.as, b.Scope); s.lines != nil {
			s.lines[scope] = append(s.lines[scope], span{s.size, int64(len(line))})
		}
		n, err := fmt.Fprintf(out, "%s\n", line)
		s.size += int64(n)
		return err
	})
	if err = errors.Join(err, out.Flush()); err != nil {
		return err
	}
	slices.SortFunc(seen, func(a, b sighting) int { return cmp.Or(cmp.Compare(a.bucket, b.bucket), cmp.Compare(a.line, b.line)) })
	for i := 1; i < len(seen); i++ {
		if earlier, this := seen[i-1], seen[i]; this.bucket == earlier.bucket && this.content != earlier.content {
			bad.add(int(this.line), fmt.Sprintf("the same bucket as line %d, with another value or expiry", earlier.line))
		}
	}
	if err := bad.err(); err != nil {
		return err
	}
	if dotted > 0 {
		a.progress.note("%s with a dot will be stored as written, not nested; read such a key with --literal", count(dotted, "key"))
	}
	empty := "the file is empty"
	if done.Load() > 0 {
		empty = "none of the file's " + count(done.Load(), "bucket") + " has that scope and key"
	}
	if s.size == 0 && s.lines != nil {
		return errors.New(empty + ", so it replaces nothing")
	}
	if s.size == 0 {
		a.progress.note("%s", empty)
	}
	return nil
}
