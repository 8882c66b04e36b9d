package admin

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/databucket/databucket/internal/testkit"
)

func TestParseTime(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	testkit.Must(t, err)
	now := time.Date(2026, 12, 31, 0, 30, 0, 0, berlin) // when it is still the 30th in UTC
	for text, want := range map[string]string{
		"2h": "2026-12-30T21:30:00Z", "90 minutes ago": "2026-12-30T22:00:00Z", "6m": "2026-12-30T23:24:00Z", "1H30M": "2026-12-30T22:00:00Z",
		"6 MIN": "2026-12-30T23:24:00Z", "now": "2026-12-30T23:30:00Z",
		"6mo": "2026-06-29T22:30:00Z", "3 Months ago": "2026-09-29T22:30:00Z", "12mo": "2025-12-30T23:30:00Z", "1 month 2d": "2026-11-27T23:30:00Z",
		"1w 1mo":             "2026-11-22T23:30:00Z",
		" 2026-12-25  14:00": "2026-12-25T13:00:00Z", "2026-07-01": "2026-06-30T22:00:00Z", "2026-12-25 14:00:00.000001": "2026-12-25T13:00:00.000001Z",
		"2026-12-25t14:00:00-05:00": "2026-12-25T19:00:00Z", "2026-12-25 14:00 +0200": "2026-12-25T12:00:00Z", "2026-10-25 03:00": "2026-10-25T02:00:00Z",
		"08:38": "2026-12-31T07:38:00Z", "\ufeff8:38:05": "2026-12-31T07:38:05Z", "2pm": "2026-12-31T13:00:00Z", "today 00:10": "2026-12-30T23:10:00Z",
		"yesterday 14:00": "2026-12-30T13:00:00Z", "Yesterday at 2:15 PM": "2026-12-30T13:15:00Z", "yesterday": "2026-12-29T23:00:00Z",
		"2026-12-25 14:00 UTC": "2026-12-25T14:00:00Z", "2026-12-25 utc": "2026-12-25T00:00:00Z", "08:38 UTC": "2026-12-30T08:38:00Z",
		"yesterday 14:00 GMT": "2026-12-29T14:00:00Z", "2026-12-25 14:00:00 CET": "2026-12-25T13:00:00Z", "2026-10-25 02:30 CEST": "2026-10-25T00:30:00Z",
	} {
		got, err := ParseTime(text, now)
		testkit.Must(t, err)
		testkit.Equal(t, text, ExactTime(got), want)
	}
	for text, want := range map[string]string{
		"2026-10-25 02:30": "2 instants", "2026-03-29 02:30": "0 instants", "2": "no time", "": "no time", "-2h": "no time", "01/02/2026": "no time",
		"6M": "ambiguous", "6 M ago": "ambiguous", "M6": "ambiguous", "1y6M": "ambiguous", "1.5mo": "no time", "-1mo": "no time", "0mo": "no time",
		"14:00 CST": "no time", "25:00": "no time", "UTC": "no time",
	} {
		_, err := ParseTime(text, now)
		testkit.Fails(t, err, want)
	}
}

func TestParseTTL(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string][2]time.Duration{"M6": {6 * time.Minute, 6 * time.Minute}, "never": {}, "": {}, "2mo": {58 * day, 63 * day}} {
		expiry, err := ParseTTL(text)
		testkit.Must(t, err)
		if got, _ := expiry.Duration(); got < want[0] || got > want[1] {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
	_, err := ParseTTL("6M")
	testkit.Fails(t, err, "ambiguous")
}

func TestHumanExpiry(t *testing.T) {
	now := time.Unix(testkit.Epoch, 0).UTC()
	for left, want := range map[time.Duration]string{
		61 * time.Second:  "2023-11-14 22:14 UTC (in 1m 1s)",
		359 * time.Minute: "2023-11-15 04:12 UTC (in 5h 59m)",
		50 * time.Hour:    "2023-11-17 00:13 UTC (in 2d 2h)",
	} {
		testkit.Equal(t, "expiry", HumanExpiry(now.Add(left), now), want)
	}
}
