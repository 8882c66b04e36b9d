package typedtext

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func roundTrip[T any](t *testing.T, value T, want string) {
	t.Helper()
	text, err := Format(value)
	if err != nil || text != want {
		t.Errorf("Format(%v) = %q, %v; want %q", value, text, err, want)
	}
	if back, err := Parse[T](text, false); err != nil || fmt.Sprint(back) != fmt.Sprint(value) {
		t.Errorf("Parse(%q) = %v, %v", text, back, err)
	}
}

func TestValuesComeBack(t *testing.T) {
	roundTrip(t, `"a" <b>`, `"a" <b>`)
	roundTrip(t, true, "1")
	roundTrip(t, int64(math.MinInt64), "-9223372036854775808")
	roundTrip(t, uint8(255), "255")
	roundTrip(t, 1e21, "1000000000000000000000")
	roundTrip(t, []string{"<"}, `["<"]`)
	roundTrip(t, time.Unix(0, 0).UTC(), `"1970-01-01T00:00:00Z"`)
}

func refuses[T any](t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if value, err := Parse[T](text, true); err == nil {
			t.Errorf("Parse(%q) = %v, want an error", text, value)
		}
	}
}

func TestOtherTextIsRefused(t *testing.T) {
	refuses[bool](t, "", "yes", "2")
	refuses[int8](t, "", "128", "1.0", " 1")
	refuses[float64](t, "NaN", "Inf", "0x10")
	refuses[struct{ N int }](t, "null", "[]", `{"N":"x"}`, `{"N":"1.5"}`)
}

func TestMembersAreReadAsTheirOwnPathsWouldBe(t *testing.T) {
	type inner struct{ Deep uint }
	type parent struct {
		inner
		Renamed int  `json:"n"`
		Quoted  int  `json:",string"`
		Flag    bool `json:",string"`
		Pet     *inner
		Name    string
		On      bool
		Counts  map[string]int
		List    []int
	}
	got, err := Parse[parent](`{"Deep":"1","n":"2","Quoted":"3","Flag":"1","Pet":"null","Name":4,"on":"1","Counts":{"a":"5"},"List":"[6]","Unknown":"x"}`, false)
	if want := "{{1} 2 3 true <nil> 4 true map[a:5] [6]}"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
}
