package web

import (
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

// keyName reads the key that a screen is about. Its spaces count.
func (v *visit) keyName() (string, error) {
	if v.form.Get("key") == "" {
		return "", notFound("Which key?", "The address names no key. Search for one.")
	}
	return v.form.Get("key"), nil
}

// rowOf returns the pop of pop.flags.air, or "" if the key has no dot or nobody has that row.
func (v *visit) rowOf(key string) (string, error) {
	row, _, nested := strings.Cut(key, ".")
	if !nested || row == "" {
		return "", nil
	}
	if holders, err := v.Admin.CountHolders(v.ctx, row); holders == 0 {
		return "", blameInput(err)
	}
	return row, nil
}

// top returns a key's highest values, without those of deleted characters.
func (v *visit) top(key string) ([]databucket.Bucket, error) {
	living, err := v.Admin.HasNames(v.ctx)
	if err != nil || strings.Contains(key, ".") { // no ranking reads a row with such a key
		return nil, err
	}
	top, err := v.Admin.Top(v.ctx, admin.Query{Key: key, Living: living}, topRows)
	return top, blameInput(err)
}

type link struct {
	Text, To string
	Current  bool
}

func (v *visit) key() error {
	key, err := v.keyName()
	if err != nil {
		return err
	}
	screen := struct {
		Key, Next string
		Row       string // that holds a nested key
		Holders   int64
		List      bucketList
		Top       []shownBucket
		Player    *subject // whom a global key seems to name
		History   historyState
		Chart     *chart
		Ranges    []link
	}{Key: key, List: bucketList{ByOwner: true}}
	page, err := v.Admin.Page(v.ctx, admin.Query{Key: key}, v.text("after"), pageRows)
	if err != nil {
		return blameInput(err)
	}
	if page.Next != "" {
		screen.Next = v.here("after", page.Next) + "#holders"
	}
	if screen.Holders, err = v.Admin.CountHolders(v.ctx, key); err != nil {
		return err
	}
	if screen.Holders == 0 {
		if screen.Row, err = v.rowOf(key); err != nil {
			return err
		}
	}
	top, err := v.top(key)
	if err != nil {
		return err
	}
	ownerOf, err := ownersOf(v, append(top, page.Buckets...), bucketScope)
	if err != nil {
		return err
	}
	for _, b := range page.Buckets {
		screen.List.Rows = append(screen.List.Rows, v.showBucket(subject{}, b, ownerOf(b.Scope)))
	}
	for _, b := range top {
		screen.Top = append(screen.Top, v.showBucket(subject{}, b, ownerOf(b.Scope)))
	}
	if len(page.Buckets) == 0 || page.Buckets[0].Scope == databucket.Global() {
		if target, ok, err := v.Admin.PlayerOf(v.ctx, databucket.Global(), key); err != nil {
			return err
		} else if ok {
			screen.Player = new(v.playerSubject(target))
		}
	}

	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	length := 24 * time.Hour
	for _, r := range chartRanges {
		if r.name == v.text("last") {
			length = r.length
		}
	}
	for _, r := range chartRanges {
		screen.Ranges = append(screen.Ranges, link{r.name, v.here("last", r.name), r.length == length})
	}
	if screen.History.On {
		now, err := v.history.Now(v.ctx)
		if err != nil {
			return err
		}
		since := now.Add(-length).Truncate(chartStep(length))
		if screen.Chart, err = v.chart(wholeSeconds(history.Filter{Key: key, Since: since, Until: now}), screen.History); err != nil {
			return err
		}
	}
	return v.render("key", key, screen)
}

var chartRanges = []struct {
	name   string
	length time.Duration
}{{"1h", time.Hour}, {"6h", 6 * time.Hour}, {"24h", 24 * time.Hour}, {"7d", 7 * 24 * time.Hour}, {"30d", 30 * 24 * time.Hour}}
