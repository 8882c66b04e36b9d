package admin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/scratch"
)

// An ownerFile sorts a file's buckets by owner, and keeps only their places in memory.
type ownerFile struct {
	file  scratch.File
	out   *bufio.Writer
	size  int64
	spans map[databucket.Scope][]span
}

type span struct{ start, size int64 }

type filedBucket struct {
	Key, Value string
	Expires    int64
}

func (f *ownerFile) add(_ context.Context, s step) error {
	line, err := json.Marshal(filedBucket{s.Key, s.New.Value, UnixExpiry(s.New.Expires)})
	if err != nil {
		return err
	}
	f.spans[s.Scope.Scope] = append(f.spans[s.Scope.Scope], span{f.size, int64(len(line))})
	f.size += int64(len(line))
	_, err = f.out.Write(line)
	return err
}

// stepsOf returns the steps that store an owner's live buckets.
func (f *ownerFile) stepsOf(scope databucket.Scope, force bool) (steps []step, err error) {
	for _, at := range f.spans[scope] {
		var b filedBucket
		line := make([]byte, at.size)
		_, readErr := f.file.ReadAt(line, at.start)
		if err := errors.Join(readErr, json.Unmarshal(line, &b)); err != nil {
			return nil, err
		}
		s := storing(databucket.Bucket{Scope: scope, Key: b.Key, Value: b.Value, Expires: expiryTime(b.Expires)})
		if s.Force = force; !hasExpired(s.New.Expires) {
			steps = append(steps, s)
		}
	}
	return steps, nil
}

// replace plans to give each owner in the file exactly the file's buckets.
func (m *importer) replace(ctx context.Context, r io.Reader) (err error) {
	file, err := scratch.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	f := &ownerFile{file: file, out: bufio.NewWriter(file), spans: map[databucket.Scope][]span{}}
	m.take, m.wholeOwners = f.add, true
	if err := errors.Join(m.read(ctx, r), f.out.Flush()); err != nil {
		return err
	}
	if m.chosen == 0 {
		return errors.New(m.whyEmpty() + ", so it replaces nothing")
	}
	for _, scope := range slices.SortedFunc(maps.Keys(f.spans), compareScopes) {
		steps, err := f.stepsOf(scope, m.options.Force)
		if err == nil {
			err = m.replaceOwner(ctx, scope, steps)
		}
		if err != nil {
			return err
		}
		m.Owners++
		m.progress.report("comparing owners", m.Owners)
	}
	return nil
}

func (m *importer) replaceOwner(ctx context.Context, scope databucket.Scope, wanted []step) error {
	a, stays := m.admin, map[string]bool{} // by the keys as the table spells them
	for _, part := range batches(wanted, batchSteps) {
		rows, err := a.readRows(ctx, a.DB, part, "")
		if err != nil {
			return err
		}
		for _, s := range part {
			stays[rows.of(scope, s.Key).key] = true
			if err := m.compare(ctx, s, rows); err != nil {
				return err
			}
		}
	}
	q := Query{Target: One(scope)}
	if err := a.checkCharset(ctx, q, "`key`"); err != nil {
		return err
	}
	before := m.Deletes.N
	for b, err := range a.Buckets(ctx, q, func(string) { m.oddStay++ }) {
		// Of the global keys, a player has only some.
		if err == nil && !stays[b.Key] && (m.options.Only.Player == nil || m.options.Only.Has(scope, b.Key)) {
			err = m.add(ctx, deleting(b, m.options.Force))
		}
		if err != nil {
			return err
		}
	}
	if n := m.Deletes.N - before; n > 0 && scope == databucket.Global() && m.options.Only.Player == nil {
		m.Warnings = append(m.Warnings, "the file has global buckets, so this deletes "+Count(n, "other global bucket")+"; for a file of one player, give --scope player:NAME")
	}
	return nil
}
