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

type keyScreen struct {
	Key     string
	Row     string // that holds a nested key
	Literal bool   // Holders are rows with this very key, though it looks like a path or a pattern
	Pattern bool
	Numbers bool // it has the {n} with which activity counts several keys as one, and so no holders
	Holders holderList
	Top     []shownBucket
	Player  *subject // whom a global key seems to name
	Wider   string   // a pattern that has this key
	History historyState
	Traced  bool // history can find its records
	Chart   *chart
	Ranges  []link
}

func (v *visit) key() error {
	key, err := v.keyName()
	if err != nil {
		return err
	}
	screen := keyScreen{Key: key}
	if err := v.readHolders(&screen); err != nil {
		return err
	}
	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	if screen.Traced = !screen.Pattern || !strings.Contains(key, "{name}"); screen.Traced && screen.History.On {
		if err := v.readChart(&screen); err != nil {
			return err
		}
	}
	return v.render("key", key, screen)
}

// readHolders takes a key for a path or a pattern only if no row has it as it is written.
func (v *visit) readHolders(screen *keyScreen) error {
	key := screen.Key
	rows, err := v.Admin.CountHolders(v.ctx, key)
	if err == nil {
		screen.Row, err = v.rowOf(key)
	}
	if err != nil {
		return blameInput(err)
	}
	switch isPattern := admin.IsKeyPattern(key); {
	case rows > 0:
		screen.Literal = isPattern || strings.Contains(key, ".")
	case isPattern || screen.Row != "":
		screen.Pattern = isPattern
		screen.Holders, err = v.foundHolders(key)
		return err
	case strings.Contains(key, "{n}"):
		if screen.Numbers = true; strings.Count(key, "{n}") == 1 && key != "{n}" {
			screen.Wider = strings.Replace(key, "{n}", "{id}", 1)
		}
		return nil
	}
	if screen.Holders, err = v.rowHolders(key, rows); err != nil {
		return err
	}
	top, err := v.top(key)
	if err != nil {
		return err
	}
	ownerOf, err := ownersOf(v, top, bucketScope)
	for _, b := range top {
		screen.Top = append(screen.Top, v.showBucket(subject{}, b, ownerOf(b.Scope)))
	}
	if first := screen.Holders.Rows; err != nil || len(first) > 0 && first[0].Scope != databucket.Global() {
		return err
	}
	target, ok, err := v.Admin.PlayerOf(v.ctx, databucket.Global(), key)
	if ok {
		screen.Player, screen.Wider = new(v.playerSubject(target)), playersPattern(key, target.Player)
	}
	return err
}

func (v *visit) readChart(screen *keyScreen) error {
	length := 24 * time.Hour
	for _, r := range chartRanges {
		if r.name == v.text("last") {
			length = r.length
		}
	}
	for _, r := range chartRanges {
		screen.Ranges = append(screen.Ranges, link{r.name, v.here("last", r.name), r.length == length})
	}
	now, err := v.history.Now(v.ctx)
	if err != nil {
		return err
	}
	f := history.Filter{Key: screen.Key, Since: now.Add(-length).Truncate(chartStep(length)), Until: now}
	if screen.Pattern {
		f.Scope = databucket.Global()
	}
	screen.Chart, err = v.chart(wholeSeconds(f), screen.History)
	return err
}

// Of is whose records the key's timeline and span have.
func (s keyScreen) Of() string {
	if s.Pattern {
		return databucket.Global().String()
	}
	return ""
}

var chartRanges = []struct {
	name   string
	length time.Duration
}{{"1h", time.Hour}, {"6h", 6 * time.Hour}, {"24h", 24 * time.Hour}, {"7d", 7 * 24 * time.Hour}, {"30d", 30 * 24 * time.Hour}}
