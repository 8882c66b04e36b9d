package web

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/jsontree"
)

// A holderList is one page of those who have a key, a path or a pattern.
type holderList struct {
	bucketList
	Count       int64
	More        bool // than Count, which is then as far as they were read
	First, Next string
}

// rowHolders lists the rows that have exactly a key.
func (v *visit) rowHolders(key string, count int64) (holderList, error) {
	list := holderList{bucketList: bucketList{ByOwner: true}, Count: count}
	page, err := v.Admin.Page(v.ctx, admin.Query{Key: key}, v.text("after"), pageRows)
	if err != nil {
		return list, blameInput(err)
	}
	if page.Next != "" {
		list.Next = v.here("after", page.Next) + "#holders"
	}
	if v.text("after") != "" {
		list.First = v.here("after", "")
	}
	ownerOf, err := ownersOf(v, page.Buckets, bucketScope)
	for _, b := range page.Buckets {
		list.Rows = append(list.Rows, v.showBucket(subject{}, b, ownerOf(b.Scope)))
	}
	return list, err
}

// holdersOf yields those of a pattern or a nested key. Each has its row's key, and only the value at the path.
func (v *visit) holdersOf(key string) iter.Seq2[admin.Holder, error] {
	if admin.IsKeyPattern(key) {
		return v.Admin.PatternHolders(v.ctx, key)
	}
	row, _, _ := strings.Cut(key, ".")
	return func(yield func(admin.Holder, error) bool) {
		for b, err := range v.Admin.Buckets(v.ctx, admin.Query{Key: row}, nil) {
			var has bool
			if b.Value, has = jsontree.Parse(b.Value).Get(key[len(row):]); (has || err != nil) && !yield(admin.Holder{Bucket: b}, err) {
				return
			}
		}
	}
}

// foundHolders lists those of a pattern or a nested key. No index counts them, so it reads no further than its page.
func (v *visit) foundHolders(key string) (holderList, error) {
	list := holderList{bucketList: bucketList{ByOwner: true}}
	skip, err := v.id("skip")
	if err != nil {
		return list, err
	}
	if skip > 0 {
		list.First = v.here("skip", "")
	}
	var page []admin.Holder
	for h, err := range v.holdersOf(key) {
		if err != nil {
			return list, blameInput(err)
		}
		if len(page) == pageRows {
			list.More, list.Next = true, v.here("skip", fmt.Sprint(list.Count))+"#holders"
			break
		}
		if list.Count++; list.Count > skip {
			page = append(page, h)
		}
	}
	whose := func(h admin.Holder) databucket.Scope { return cmp.Or(h.Client, h.Scope) }
	ownerOf, err := ownersOf(v, page, whose)
	row, _, nested := strings.Cut(key, ".")
	for _, h := range page {
		shown := v.showBucket(subject{}, h.Bucket, ownerOf(whose(h)))
		if nested { // the forms would be those of the whole row
			shown.Value, shown.Edit, shown.Delete = makeTree(key, h.Value, nil), "", ""
			shown.History = v.to("/timeline", "of", h.Scope.String(), "key", h.Key+key[len(row):])
		}
		if shown.OwnKey = admin.IsKeyPattern(key); shown.OwnKey && h.Client == (databucket.Scope{}) {
			shown.Owner = owner{Name: "no such character"}
		}
		list.Rows = append(list.Rows, shown)
	}
	return list, err
}

// keyWord is what stands between the dashes and underscores of a key.
var keyWord = regexp.MustCompile(`[\pL\pN]+`)

// patternOf puts a mark in place of one word of a key. It returns "" unless exactly one is chosen, and something else is left.
func patternOf(key, mark string, chosen func(word string) bool) string {
	var marks int
	pattern := keyWord.ReplaceAllStringFunc(key, func(word string) string {
		if !chosen(word) {
			return word
		}
		marks++
		return mark
	})
	if marks != 1 || pattern == mark || strings.ContainsAny(key, "{*.") {
		return ""
	}
	return pattern
}

// playersPattern returns the {id}-god_vxed of 42-god_vxed, or "".
func playersPattern(key string, p *admin.Player) string {
	return cmp.Or(
		patternOf(key, "{id}", func(word string) bool { return word == fmt.Sprint(p.Client.ID()) }),
		patternOf(key, "{name}", func(word string) bool { return word == p.Name }),
	)
}
