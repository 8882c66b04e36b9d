package admin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/scratch"
	"github.com/databucket/databucket/internal/when"
	"github.com/databucket/databucket/internal/words"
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
	Key, Value           string
	Expires              int64
	KeepExpiry           bool   `json:",omitempty"`
	IfFilled, IfExpiring string `json:",omitempty"`
}

func (f *ownerFile) add(_ context.Context, s step) error {
	line, err := json.Marshal(filedBucket{s.Key, s.New.Value, when.Unix(s.New.Expires), s.KeepExpiry, s.IfFilled, s.IfExpiring})
	if err != nil {
		return err
	}
	f.spans[s.Scope.Scope] = append(f.spans[s.Scope.Scope], span{f.size, int64(len(line))})
	f.size += int64(len(line))
	_, err = f.out.Write(line)
	return err
}

// stepsOf returns the steps that store an owner's live buckets.
func (f *ownerFile) stepsOf(scope databucket.Scope, force bool, now time.Time) (steps []step, err error) {
	for _, at := range f.spans[scope] {
		var b filedBucket
		line := make([]byte, at.size)
		_, readErr := f.file.ReadAt(line, at.start)
		if err := errors.Join(readErr, json.Unmarshal(line, &b)); err != nil {
			return nil, err
		}
		s := storing(databucket.Bucket{Scope: scope, Key: b.Key, Value: b.Value, Expires: when.FromUnix(b.Expires)})
		s.Force, s.KeepExpiry, s.IfFilled, s.IfExpiring = force, b.KeepExpiry, b.IfFilled, b.IfExpiring
		if !hasExpired(s.New.Expires, now) {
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
	scopes := slices.Collect(maps.Keys(f.spans))
	if t := m.target; t.Player != nil { // who may have had no bot's bucket and no global key when the file was written
		scopes = append(scopes, t.Player.Client, databucket.Global())
		if m.options.As.Player == nil {
			scopes = append(scopes, t.Player.Bots...)
		}
		stored, err := m.admin.Unchosen(ctx, Query{Target: t})
		if err != nil {
			return err
		}
		m.Unchosen = append(m.Unchosen, slices.DeleteFunc(stored, func(k GlobalKey) bool { return slices.Contains(m.Unchosen, k) })...)
	}
	slices.SortFunc(scopes, compareScopes)
	for _, scope := range slices.Compact(scopes) {
		steps, err := f.stepsOf(scope, m.options.Force, m.admin.Now())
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
		rows, err := a.readRows(ctx, a.db, part, "")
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
		if err == nil && !stays[b.Key] && (m.target.Player == nil || m.target.Has(scope, b.Key)) {
			err = m.add(ctx, a.deleting(b, m.options.Force))
		}
		if err != nil {
			return err
		}
	}
	n := m.Deletes.N - before
	if n == 0 || scope != databucket.Global() || !m.target.everything() {
		return nil
	}
	if m.isOnePlayers(ctx, wanted) {
		return fmt.Errorf("the file is one player's, and this would delete %s; give --scope player:NAME", words.Count(n, "other global bucket"))
	}
	m.warn("the file has global buckets, so this deletes %s", words.Count(n, "other global bucket"))
	return nil
}

// isOnePlayers reports whether a file's global keys all name one character, who is its only client if it has any.
func (m *importer) isOnePlayers(ctx context.Context, globals []step) bool {
	if m.manyOwners || len(globals) == 0 {
		return false
	}
	p, err := m.filesPlayer(ctx)
	if err != nil {
		t, found, _ := m.admin.PlayerOf(ctx, databucket.Global(), globals[0].Key) // after a failure, so does what follows
		if p = t.Player; !found {
			return false
		}
	}
	return !slices.ContainsFunc(globals, func(s step) bool { return p.ruleFor(s.Key) == nil })
}
