package history

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A replay works out steps in memory. An undo runs one for its plan, and another
// on the locked rows. It names a bucket by its oldest chosen record.
type replay struct {
	*Undo
	db       sqlconn.Source
	clock    time.Time
	applying bool // another undo may have taken a record back since the plan

	now       map[int64]State  // each bucket, as the steps so far leave it
	breaks    map[int64]breaks // of those buckets that have needed them
	atHand    map[int64]Record // a record of each bucket that the next steps are about
	chains    map[int64]chain  // of the other halves of renames, and if applying of the steps' own records
	settled   map[int64]bool   // the records that it has dealt with, and not left
	takenBack map[int64]bool   // those of them for which it writes
}

func (u *Undo) newReplay(db sqlconn.Source, clock time.Time) *replay {
	return &replay{Undo: u, db: db, clock: clock, now: map[int64]State{}, breaks: map[int64]breaks{}, atHand: map[int64]Record{},
		settled: map[int64]bool{}, takenBack: map[int64]bool{}}
}

// inEffect reports whether the first record of a chain is, after the steps so far.
func (p *replay) inEffect(c chain) bool { return c.undone == p.takenBack[c.last] }

// run visits each step with the record that it takes back, and its result.
// It reads a few records at once.
func (p *replay) run(ctx context.Context, steps []undoStep, visit func(s undoStep, last Record, result UndoStep) error) error {
	for len(steps) > 0 {
		n := min(batchSize, len(steps))
		if n < len(steps) && steps[n-1].Tied {
			n++
		}
		part := slices.Clone(steps[:n])
		records, err := p.read(ctx, part)
		if err != nil {
			return err
		}
		for steps = steps[n:]; len(part) > 0; {
			size := 1
			if len(part) > 1 && part[0].Tied && part[1].Last == part[0].Other {
				size = 2
			}
			if err := p.settle(ctx, part[:size], records, visit); err != nil {
				return err
			}
			part = part[size:]
		}
	}
	return nil
}

// read returns the records of some steps. One that has been erased or pruned is missing.
func (p *replay) read(ctx context.Context, steps []undoStep) (records map[int64]Record, err error) {
	var ids, chained []int64
	for _, s := range steps {
		if ids = append(ids, s.Record, s.Last); s.Other != 0 {
			chained = append(chained, s.Other)
		}
		if p.applying {
			chained = append(chained, s.Last)
		}
	}
	if p.chains, err = chainsOf(ctx, p.db, sortedSet(chained)); err != nil {
		return nil, err
	}
	records, err = readByID(ctx, p.db, sortedSet(ids))
	clear(p.atHand)
	for _, s := range steps {
		if r, found := records[s.Last]; found && !s.skips && r.Scope != (databucket.Scope{}) {
			p.atHand[s.Oldest] = r
		}
	}
	return records, err
}

// settle works out one step, or the two halves of a rename: both are undone, or neither.
func (p *replay) settle(ctx context.Context, steps []undoStep, records map[int64]Record, visit func(undoStep, Record, UndoStep) error) (err error) {
	steps = slices.DeleteFunc(slices.Clone(steps), func(s undoStep) bool { return records[s.Record].ID != 0 && !p.search.has(records[s.Record]) })
	results := make([]UndoStep, len(steps))
	for i := range steps {
		if results[i], err = p.try(ctx, &steps[i], records); err != nil {
			return err
		}
	}
	goes := func(i int) bool {
		return results[i].Outcome.Writes() && !results[i].Outcome.Left() || !p.inEffect(p.chainOf(steps[i].Last))
	}
	whole := len(steps) == 2 && goes(0) && goes(1)
	for i, s := range steps {
		result := results[i]
		if s.Other != 0 && !whole && p.inEffect(p.chainOf(s.Other)) {
			result.keepRenamed()
		}
		if !s.skips {
			p.now[s.Oldest] = result.Then
			p.takenBack[s.Last], p.settled[s.Last] = result.Outcome.Writes(), !result.Outcome.Left()
		}
		if err := visit(s, records[s.Last], result); err != nil {
			return err
		}
	}
	return nil
}

func (p *replay) chainOf(id int64) chain { return cmp.Or(p.chains[id], chain{last: id}) }

// try works out a step as if it stood alone.
func (p *replay) try(ctx context.Context, s *undoStep, records map[int64]Record) (result UndoStep, err error) {
	for _, id := range s.Idle {
		p.settled[id] = true
	}
	chosen, last, now := records[s.Record], records[s.Last], p.now[s.Oldest]
	result = UndoStep{Now: now, Then: now, Outcome: AlreadyUndone}
	switch {
	case chosen.ID == 0 || last.ID == 0:
		s.skips = true
		return UndoStep{Record: Record{ID: s.Record}, Outcome: Gone}, nil
	case s.ofUndo:
		result.Outcome = MadeByUndo
	case p.applying && p.chainOf(s.Last).last != s.Last:
		s.skips = true
	case !s.skips:
		result, err = p.takeBack(ctx, s, last)
	}
	result.Record, result.Record.Undone = chosen, s.undone
	return result, err
}
