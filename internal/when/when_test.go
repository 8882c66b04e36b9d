package when

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/databucket/databucket/internal/testkit"
)

func TestParse(t *testing.T) {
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
		got, err := Parse(text, now)
		testkit.Must(t, err)
		testkit.Equal(t, text, Exact(got), want)
	}
	for text, want := range map[string]string{
		"2026-10-25 02:30": "2 instants", "2026-03-29 02:30": "0 instants", "2": "no time", "": "no time", "-2h": "no time", "01/02/2026": "no time",
		"6M": "ambiguous", "6 M ago": "ambiguous", "M6": "ambiguous", "1y6M": "ambiguous", "1.5mo": "no time", "-1mo": "no time", "0mo": "no time",
		"14:00 CST": "no time", "25:00": "no time", "UTC": "no time",
	} {
		_, err := Parse(text, now)
		testkit.Fails(t, err, want)
	}
}

func TestParseExpiry(t *testing.T) {
	now := time.Date(2026, 12, 31, 10, 0, 0, 5, time.UTC)
	const never = "0001-01-01T00:00:00Z"
	for text, want := range map[string]string{
		"M6": "2026-12-31T10:06:00Z", "600": "2026-12-31T10:10:00Z", "Never": never, " forever": never, "F": never, "2mo": "2027-02-28T10:00:00Z",
		"tomorrow 20:00": "2027-01-01T20:00:00Z", "Tomorrow at 8pm": "2027-01-01T20:00:00Z", "20:00": "2026-12-31T20:00:00Z", "2027-01-31 20:00": "2027-01-31T20:00:00Z",
	} {
		got, err := ParseExpiry(text, now)
		testkit.Must(t, err)
		testkit.Equal(t, text, Exact(got), want)
	}
	for text, want := range map[string]string{"6M": "ambiguous", "0": "ambiguous", "-1": "ambiguous", "": "want 600", "soon": "want 600", "09:00": "not in the future"} {
		_, err := ParseExpiry(text, now)
		testkit.Fails(t, err, want)
	}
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
