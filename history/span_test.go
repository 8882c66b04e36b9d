package history_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
)

func TestActivity(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	w.Do("INSERT INTO data_buckets (`key`, character_id) SELECT IF(n, 'k', 'other'), n + 1 FROM " + testkit.Numbers(1) + " WHERE n < 6")
	w.Do("UPDATE databucket_history SET at = '2020-01-01' + INTERVAL ELT(character_id, 1, 0, 1, 60, 61, 200) MINUTE WHERE id > 0")
	f := history.Filter{Key: "k", Since: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)}
	_, err := w.Activity(t.Context(), f, time.Hour)
	testkit.Fails(t, err, "10000 periods")
	f.Until = f.Since.Add(24 * time.Hour)
	periods, err := w.Activity(t.Context(), f, time.Hour)
	must(t, err)
	var got string
	for _, p := range periods {
		got += fmt.Sprint(p.Start.UTC().Format("15:04"), "=", p.Records, " ")
	}
	testkit.Equal(t, "periods", got, "00:00=2 01:00=1 03:00=1 ")
}

func TestAChartCountsOnlyChangesOfItsPath(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	f := w.during(func() {
		for _, state := range []string{`{"air":1}`, `{"air":1,"k7":1}`, `{"air":1,"k7":2}`, `{"air":2,"k7":2}@5`, "-"} {
			w.put("pop", state)
		}
	})
	for key, want := range map[string]int64{"pop": 4, "pop.air": 2, "pop.k{n}": 2, "pop.fire": 0} {
		f.Key = key
		periods, err := w.Activity(t.Context(), f, time.Hour)
		must(t, err)
		testkit.Equal(t, key, append(periods, history.Period{})[0].Records, want)
	}
}

func TestASpanKnowsWhatLiesJustOutsideIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	noon := time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)
	for i, r := range []struct {
		author  string
		seconds float64
	}{{"script", -61}, {"script", -3}, {"script", 1}, {"script", 5.7}, {"script", 6}, {"other", 7}, {"script", 30}, {"script", 99}} {
		w.put("k", fmt.Sprint(i))
		w.Do("UPDATE databucket_history SET at = '2020-01-01 12:00' + INTERVAL ? MICROSECOND, author = ? ORDER BY id DESC LIMIT 1", int64(r.seconds*1e6), r.author)
	}
	f := history.Filter{Key: "k", Since: noon, Until: history.Through(noon.Add(5 * time.Second))}
	testkit.Equal(t, "to includes its second", len(w.records(f)), 2)
	testkit.Equal(t, "an exact time stays", history.Through(f.Until), f.Until)
	near, err := w.Nearby(t.Context(), f)
	must(t, err)
	testkit.Equal(t, "before and after", fmt.Sprint(near.Before, near.After), "1 2")
	testkit.Equal(t, "the wider span", len(w.records(history.Filter{Who: "author:script", Since: near.Since, Until: near.Until})), 5)
}
