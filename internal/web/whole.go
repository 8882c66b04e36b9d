package web

import (
	"fmt"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
)

// These two screens show a value whole, where a list has only its beginning.

type wholeScreen struct {
	Owner  owner
	Key    string
	Record *shownRecord
	Values []wholeValue
}

type wholeValue struct {
	Title, Text string
	Exists      bool
	Bytes       int64
}

func whole(title string, s history.State) wholeValue {
	return wholeValue{title, clip(s.Value, len(s.Value)), s.Exists, int64(len(s.Value))}
}

func (v *visit) oneOwner(scope databucket.Scope) (owner, error) {
	names, err := v.Admin.Names(v.ctx, scope)
	return v.owner(scope, names[scope]), err
}

func (v *visit) wholeBucket() error {
	key, err := v.keyName()
	if err != nil {
		return err
	}
	scope, err := databucket.ParseScope(v.text("scope"))
	if err != nil {
		return mistake("%v", err)
	}
	now, err := v.lookUp(scope, key, false)
	if err != nil {
		return err
	}
	o, err := v.oneOwner(scope)
	if err != nil {
		return err
	}
	return v.render("whole", key+" of "+o.Name, wholeScreen{Owner: o, Key: key, Values: []wholeValue{whole("Value", now)}})
}

func (v *visit) wholeRecord() error {
	id, err := parseID(v.r.PathValue("id"))
	if err != nil {
		return err
	}
	records, err := v.history.Records(v.ctx, []int64{id})
	if err = unlessNeverOn(err); err != nil {
		return err
	}
	if len(records) == 0 {
		return notFound("There is no such change", "Its record may have been pruned or erased.")
	}
	r := records[0]
	o, err := v.oneOwner(r.Scope)
	if err != nil {
		return err
	}
	return v.render("whole", fmt.Sprint("A change to ", r.Key, " of ", o.Name), wholeScreen{o, r.Key, new(v.showRecord(r, o)), []wholeValue{whole("Before", r.Old), whole("After", r.New)}})
}
