package web

import (
	"cmp"
	"slices"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
)

// A bucketList is one table of buckets.
type bucketList struct {
	Title, Hint string
	Link        string // to the owner's own page
	ByOwner     bool   // its rows differ in their owner, and not in their key
	Rows        []shownBucket
}

type shownBucket struct {
	Owner                 owner
	Scope                 databucket.Scope
	Key                   string
	OwnKey                bool // in a list by owner, the keys differ too
	Value                 branch
	Expires               *moment
	History, Edit, Delete string
	Whole                 string // the address of a long value
}

// showBucket links to forms about a subject, or with the zero subject about the bucket's owner.
func (v *visit) showBucket(about subject, b databucket.Bucket, o owner) shownBucket {
	if about.Ref == "" {
		about = subject{Target: admin.One(b.Scope), Ref: b.Scope.String()}
	}
	shown := shownBucket{Owner: o, Scope: b.Scope, Key: b.Key, History: v.to("/timeline", "of", about.Ref, "key", b.Key)}
	if !b.Expires.IsZero() {
		shown.Expires = new(v.moment(b.Expires))
	}
	form := func(key string, more ...string) string {
		return v.to("/edit", append(more, "of", about.Ref, "scope", b.Scope.String(), "key", key)...)
	}
	var editNested func(string) string
	if v.mayChange(about) && v.choose(about, b.Key).Has(b.Scope, b.Key) {
		shown.Edit, shown.Delete = form(b.Key), form(b.Key, "delete", "1")
		editNested = func(key string) string { return form(key, "nested", "1") }
	}
	if len(b.Value) > shownBytes {
		shown.Whole = v.to("/value", "scope", b.Scope.String(), "key", b.Key)
	}
	shown.Value = makeTree(b.Key, b.Value, editNested)
	return shown
}

func bucketScope(b databucket.Bucket) databucket.Scope { return b.Scope }

// A heading is the top of the screens about one subject.
type heading struct {
	subject
	Tab       string
	MayChange bool
}

func (v *visit) heading(s subject, tab string) heading {
	return heading{subject: s, Tab: tab, MayChange: v.mayChange(s) && (s.Player != nil || s.One())}
}

func (v *visit) player() error { return v.showBuckets("player:" + v.r.PathValue("who")) }

func (v *visit) scope() error { return v.showBuckets(v.r.PathValue("scope")) }

func (v *visit) showBuckets(ref string) error {
	s, err := v.resolve(ref)
	if err != nil {
		return err
	}
	if s.Ref == "" {
		return v.redirect(v.to("/"))
	}
	cursor, prefix := v.text("after"), v.form.Get("prefix")
	target, err := v.keyEnds.Narrow(v.ctx, v.Admin, s.Shown())
	if err != nil {
		return err
	}
	page, err := v.Admin.Page(v.ctx, admin.Query{Target: target, Prefix: prefix}, cursor, pageRows)
	if err != nil {
		return blameInput(err)
	}
	screen := struct {
		Heading heading
		Lists   []bucketList
		Others  []owner // bots and an account with no bucket here
		Next    string
		Quest   questGlobals
	}{Heading: v.heading(s, "buckets")}
	if page.Next != "" {
		screen.Next = v.here("after", page.Next)
	}
	var related []databucket.Scope
	if p := s.Player; p != nil && cursor == "" {
		if screen.Quest, err = v.questGlobals(s, prefix); err != nil {
			return err
		}
		related = slices.Clone(p.Bots[:min(len(p.Bots), pageRows)])
		if p.Account != (databucket.Scope{}) {
			related = append(related, p.Account)
		}
	}
	scopes := slices.Clone(related)
	for _, b := range page.Buckets {
		scopes = append(scopes, b.Scope)
	}
	ownerOf, err := ownersOf(v, scopes, func(s databucket.Scope) databucket.Scope { return s })
	if err != nil {
		return err
	}
	possible := bucketList{Title: "Possible matches", Hint: "These have the id or name somewhere, and may be others’. Only an admin changes them."}
	var last databucket.Scope
	for _, b := range page.Buckets {
		about := s
		if s.Player == nil || b.Scope == s.Player.Account {
			about = subject{}
		}
		if s.isPossible(b.Scope, b.Key) {
			possible.Rows = append(possible.Rows, v.showBucket(about, b, owner{}))
			continue
		}
		if b.Scope != last {
			screen.Lists, last = append(screen.Lists, listOf(s, b.Scope, ownerOf(b.Scope))), b.Scope
			related = slices.DeleteFunc(related, func(s databucket.Scope) bool { return s == b.Scope })
		}
		list := &screen.Lists[len(screen.Lists)-1]
		list.Rows = append(list.Rows, v.showBucket(about, b, owner{}))
	}
	if len(possible.Rows) > 0 {
		screen.Lists = append(screen.Lists, possible)
	}
	for _, scope := range related {
		screen.Others = append(screen.Others, ownerOf(scope))
	}
	return v.render("buckets", s.Title, screen)
}

// listOf begins the table of one owner's buckets.
func listOf(s subject, scope databucket.Scope, o owner) bucketList {
	switch {
	case s.One():
		return bucketList{Title: "Buckets"}
	case s.Player == nil:
		return bucketList{Title: o.Name, Hint: o.Scope, Link: o.Link}
	case scope == s.Player.Client:
		return bucketList{Title: "Character", Hint: scope.String()}
	case scope == databucket.Global():
		return bucketList{Title: "Global keys that name them", Hint: "Matched by id or name. A number can also be an instance’s."}
	case scope == s.Player.Account:
		return bucketList{Title: "Account " + o.Name, Hint: "Shared by all its characters.", Link: o.Link}
	}
	return bucketList{Title: "Bot " + o.Name, Hint: cmp.Or(o.Scope, o.Name), Link: o.Link}
}
