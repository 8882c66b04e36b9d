package web

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/words"
)

// A wording says what a plan counts, and what it does to those that it writes.
type wording struct{ noun, written string }

var (
	writing   = wording{"bucket", "written"}
	renaming  = wording{"bucket", "renamed"}
	restoring = wording{"bucket", "restored"}
	undoing   = wording{"change", "undone"}
)

// clause says "3 buckets will be written. ", or nothing of none.
func (w wording) clause(n int64, verb, what string) string {
	if n == 0 {
		return ""
	}
	if n == 1 && verb == "were" {
		verb = "was"
	}
	return words.Count(n, w.noun) + " " + verb + " " + what + ". "
}

func erased(buckets, records int64) string {
	return words.Count(buckets, "bucket") + " and " + words.Count(records, "history record")
}

func (w wording) preview(p *admin.Plan) string {
	if p.Irreversible {
		return erased(p.Deletes.N, p.Records) + " will be erased."
	}
	text := cmp.Or(w.clause(p.Writes.N, "will be", w.written)+w.clause(p.Deletes.N, "will be", "deleted"), "There is nothing to change. ")
	text += w.clause(p.Left, "will be", "left alone") + w.clause(p.Unedited, "were", "not edited")
	if p.Unchanged > 0 {
		text += "Nothing is needed for " + words.Count(p.Unchanged, w.noun) + "."
	}
	return strings.TrimSpace(text)
}

// outcome is "" if nothing is known to have changed.
func (w wording) outcome(p *admin.Plan, r admin.Result) string {
	if p.Irreversible && r.Deleted+r.Records+r.Holds > 0 {
		return erased(r.Deleted, r.Records) + " were erased."
	}
	return strings.TrimSpace(w.clause(r.Written, "were", w.written) + w.clause(r.Deleted, "were", "deleted"))
}

// warnings returns all that must be read before Apply. Afterwards it returns only what asks for something to be done.
func (v *visit) warnings(c *change, s changeState) (warnings []string, err error) {
	p := s.plan
	if s.stage == previewing || !p.Irreversible {
		warnings = append(warnings, c.notes...)
	}
	if s.stage == previewing {
		warnings = append(warnings, hints(p)...)
	}
	if n := int64(len(p.Unchosen)); n > 0 {
		warnings = append(warnings, v.unchosenWarning(p, s.stage == previewing))
	}
	if len(p.Playing) == 0 {
		return warnings, nil
	}
	playing := p.Playing[:min(len(p.Playing), searchRows)]
	found, err := v.Admin.Names(v.ctx, playing...)
	names := make([]string, len(p.Playing))
	for i, scope := range p.Playing {
		names[i] = cmp.Or(found[scope], scope.String())
	}
	verb := " are "
	if len(names) == 1 {
		verb = " is "
	}
	return append(warnings, someOf(names, searchRows)+verb+admin.InGameAdvice+"."), err
}

func (v *visit) unchosenWarning(p *admin.Plan, named bool) string {
	text := words.Count(int64(len(p.Unchosen)), "global key") + " that may be theirs, and that no admin has ticked, will stay"
	if !named && p.Irreversible { // the keys may have the name that was to be erased
		return text + "."
	}
	keys := make([]string, len(p.Unchosen))
	for i, k := range p.Unchosen {
		keys[i] = k.Key
	}
	return text + ": " + someOf(keys, searchRows) + "."
}

// hints put a plan's counts into the words of the forms.
func hints(p *admin.Plan) (hints []string) {
	hint := func(n int64, noun, format string) {
		if n > 0 {
			hints = append(hints, fmt.Sprintf(format, words.Count(n, noun)))
		}
	}
	hint(p.Existing, "bucket", "Skipped, because another value is there: %s. To replace those, go back and tick “Overwrite”.")
	hint(p.Expired, "row", "Skipped, because the expiry has passed: %s.")
	hint(p.Dotted, "row", "The key has a dot, and is not nested, in %s. To nest, take the key column out of the file, and fill in “Key”.")
	hint(p.NeedsSubtract, "number", "Changed again since: %s. For amounts, such as tokens, go back and tick “Subtract”.")
	hint(p.Repeated, "bucket", "%s changed more than once since then, and a restore takes back all of it, also what was earned. To take back single changes, undo them on the timeline.")
	if p.Irreversible && len(p.Taken) > 0 { // some may be only in history, and so in no row
		hints = append(hints, "These global keys go too, with their history: "+someOf(p.Taken, maxTicks)+".")
	}
	for _, text := range p.Warnings {
		hints = append(hints, sentence(text))
	}
	return hints
}

func someOf(texts []string, most int) string {
	if len(texts) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(texts[:most], ", "), len(texts)-most)
	}
	return strings.Join(texts, ", ")
}
