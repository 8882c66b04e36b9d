package web

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/words"
)

// A timeline and a span are each one form, which has the filter, the ticks and the
// reason. Going to another page or filter sends that form, and the reader is sent
// on to an address that carries the ticks and the reason. So they are never lost.

// tickPrefix and a record's id are the name of its checkbox. After Back, a browser
// restores the boxes of one name by their position, and new records shift that.
const tickPrefix = "tick-"

// carriedFields belong to one reader's work, and so to no address that may be passed on.
var carriedFields = []string{"ticked", "reason", "subtract"}

// filterFields are in the address as the list shows them, and in the form as they were typed.
var filterFields = []string{"key", "who", "since", "until"}

// ticks returns the records that are ticked on any page, in order.
func (v *visit) ticks() ([]int64, error) {
	ids, err := unpackIDs(v.text("ticked"))
	for field := range v.form {
		if text, isTick := strings.CutPrefix(field, tickPrefix); isTick && err == nil {
			var id int64
			id, err = parseID(text)
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// packIDs spells each of some sorted ids as its distance from the last, so that
// all the ticks of a form fit into the 8 KB that nginx allows an address.
func packIDs(ids []int64) string {
	steps := make([]string, len(ids))
	var last int64
	for i, id := range ids {
		steps[i], last = strconv.FormatInt(id-last, 36), id
	}
	return strings.Join(steps, ".")
}

func unpackIDs(text string) (ids []int64, err error) {
	var last int64
	for step := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '.' }) {
		distance, err := strconv.ParseInt(step, 36, 64)
		if last += distance; err != nil || distance < 1 || last < 1 {
			return nil, mistake("The ticks in the address are damaged. Tick the changes again.")
		}
		ids = append(ids, last)
	}
	return ids, nil
}

// carried returns the carriedFields with their values.
func (v *visit) carried() []string {
	ids, _ := v.ticks() // whoever asks has read them already
	return []string{"ticked", packIDs(ids), "reason", v.text("reason"), "subtract", v.text("subtract")}
}

// sent handles a list's form. If the filter was edited, or a jump was pressed, it
// shows that list. Only the list that the reader has seen is given to plan.
func (v *visit) sent(show func() error, plan func(ticks []int64) error) error {
	shown := v.r.URL.Query()
	wanted := maps.Clone(shown)
	for _, field := range filterFields {
		if typed := v.r.PostForm.Get(field); v.r.PostForm.Has(field) && !v.isAsShown(field, typed, shown.Get(field)) {
			wanted.Set(field, typed)
			wanted.Del("before")
		}
		v.form.Set(field, shown.Get(field))
	}
	ticks, err := v.ticks()
	if err == nil && len(ticks) > maxTicks {
		err = mistake("%s are ticked, and the limit is %s. Untick some, or narrow the list.", words.Count(int64(len(ticks)), "change"), words.Count(maxTicks, "change"))
	}
	if err != nil {
		return v.refuse(show, err)
	}
	if !v.form.Has("jump") && maps.EqualFunc(wanted, shown, slices.Equal) {
		return plan(ticks)
	}
	jump, err := url.ParseQuery(v.text("jump"))
	if err != nil {
		return v.refuse(show, mistake("The form could not be read: %v", err))
	}
	maps.Copy(wanted, jump)
	return v.redirect(v.with(v.r.URL.Path, wanted, v.carried()...))
}

func (v *visit) isAsShown(field, typed, shown string) bool {
	if field == "since" || field == "until" {
		return untouched(typed, v.timeField(shown))
	}
	return typed == shown
}

// A jump leads to another view of a list: as a button where there are ticks to carry, and otherwise as a link.
type jump struct {
	Text, Address string
	Fields        string // that a button changes in the address
	Next          bool
}

func (v *visit) jump(carries bool, text string, pairs ...string) *jump {
	if !carries {
		return &jump{Text: text, Address: v.here(pairs...)}
	}
	fields := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		fields.Set(pairs[i], pairs[i+1])
	}
	return &jump{Text: text, Fields: fields.Encode()}
}
