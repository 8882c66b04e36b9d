package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
)

func (a *app) importFile() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Store the buckets of an export; FILE - is standard input",
		Long: "Store the buckets of an export; FILE - is standard input. The whole file is checked\n" +
			"before anything is written. Keys are taken as they stand: a dot does not nest.",
		Example: "  databucket import all.jsonl\n  gunzip < one.jsonl.gz | databucket import - --overwrite",
		Args:    takes(1, 1),
	}
	overwrite := cmd.Flags().Bool("overwrite", false, overwriteHelp)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx, file := cmd.Context(), os.Stdin
		if args[0] != "-" {
			if file, err = os.Open(args[0]); err != nil {
				return err
			}
			defer file.Close() //nolint:errcheck // it was only read
		}
		if err := a.connect(cmd); err != nil {
			return err
		}
		// What is written comes from a copy, so it is what was checked, and a pipe will do.
		spool, err := os.CreateTemp("", "databucket-import-")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, spool.Close(), os.Remove(spool.Name())) }()
		if err := a.checkRecords(ctx, io.TeeReader(interruptible(ctx, file), spool)); err != nil {
			return fmt.Errorf("nothing was imported: %w", err)
		}
		if _, err := spool.Seek(0, io.SeekStart); err != nil {
			return err
		}
		r := a.newRestorer("importing", *overwrite)
		return r.finish(ctx, eachLine(spool, func(_ int, line []byte) error {
			b, err := parseRecord(line)
			if err != nil {
				return err
			}
			return r.add(ctx, b)
		}))
	}
	return cmd
}

// eachLine visits the lines that are not blank.
func eachLine(r io.Reader, visit func(number int, line []byte) error) error {
	scanner := bufio.NewScanner(decodeText(r))
	scanner.Buffer(make([]byte, 1<<16), maxLine)
	number := 1
	for ; scanner.Scan(); number++ {
		// Files that were joined have a byte-order mark at the start of each.
		line := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
		if len(line) == 0 || scanner.Err() != nil {
			continue
		}
		if err := visit(number, line); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over 1 MB; want one bucket on each line", number)
	}
	return scanner.Err()
}

// A sighting is a line in 16 bytes, so that millions can be checked for repeats.
type sighting struct {
	bucket        uint64 // a hash of its scope and key
	content, line uint32 // a hash of its value and expiry, and its number
}

// checkRecords names every bad line.
func (a *app) checkRecords(ctx context.Context, r io.Reader) error {
	fold, err := a.keyFolding(ctx)
	if err != nil {
		return err
	}
	var seen []sighting
	var bad, dotted int64
	seed, done := maphash.MakeSeed(), a.progress.count("checking", "line")
	err = eachLine(r, func(number int, line []byte) error {
		done.Add(1)
		b, err := parseRecord(line)
		if err == nil {
			err = a.store.Check(b)
		}
		if err != nil {
			bad++
			a.progress.note("line %d: %s", number, strings.TrimPrefix(strings.TrimPrefix(err.Error(), "databucket: "), "check "))
			return nil
		}
		if strings.Contains(b.Key, ".") {
			dotted++
		}
		seen = append(seen, sighting{
			maphash.Comparable(seed, databucket.Bucket{Scope: b.Scope, Key: fold(b.Key)}),
			uint32(maphash.Comparable(seed, record{Value: b.Value, Expires: b.Expires.Unix()})), uint32(number),
		})
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortFunc(seen, func(a, b sighting) int { return cmp.Or(cmp.Compare(a.bucket, b.bucket), cmp.Compare(a.line, b.line)) })
	for i := 1; i < len(seen); i++ {
		if earlier, s := seen[i-1], seen[i]; s.bucket == earlier.bucket && s.content != earlier.content {
			bad++
			a.progress.note("line %d: the same bucket as line %d, with another value or expiry", s.line, earlier.line)
		}
	}
	if bad > 0 {
		return errors.New(count(bad, "bad line"))
	}
	if dotted > 0 {
		a.progress.note("%s with a dot will be stored as written, not nested; read such a key with --literal", count(dotted, "key"))
	}
	return nil
}
