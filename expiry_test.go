package databucket_test

import (
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestParseExpiry(t *testing.T) {
	t.Parallel()
	for seconds, texts := range map[time.Duration][]string{
		-5: {"-5"}, 0: {"0"}, 20: {"S20", "s20"}, 60: {"60s", " 60", "1 Minute"}, 300: {"5 mins"}, 600: {"600", "10m"},
		1200: {"M20"}, 3600: {"3600.0"}, 3960: {"1.1h"}, 5400: {"1h30m", "1.5h", "1 hour 30 minutes"}, 7201: {"7200.5"},
		50400: {"14h"}, 86400: {"H24"}, 172800: {"2 days"}, 432000: {"D5"}, 604800: {"7d", "1w"}, 31556926: {"1y", "Y1"},
		10: {"010"},
	} {
		for _, text := range texts {
			e, err := databucket.ParseExpiry(text)
			if d, ok := e.Duration(); err != nil || !ok || d != seconds*time.Second {
				t.Errorf("ParseExpiry(%q) = %v, %v, %v; want %d s", text, d, ok, err, seconds)
			}
		}
	}
	for _, text := range []string{"", "F", "f"} {
		e, err := databucket.ParseExpiry(text)
		must(t, err)
		testkit.Equal(t, "never", e, databucket.Expiry{})
	}
	for _, text := range []string{"1month", "1h30", "1,000", "h", "nil", "137y", " ", "-", "5ms", "1e3", "0x10", "1/2", "H1M1", "99999999999999999999"} {
		is(t, errOf(databucket.ParseExpiry(text)), databucket.ErrInvalidExpiry)
	}
}

func TestLiveThroughItsLastSecond(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	for _, scope := range []databucket.Scope{alice, bob, global} {
		for _, key := range []string{"get", "delete", "claim", "swap", "take", "incr", "keep"} {
			z.set(scope, key, "5", databucket.TTL(9*time.Second+time.Nanosecond))
		}
		z.expires(scope, "get", 10)
	}
	z.clock.Advance(11*time.Second - time.Nanosecond)
	for _, scope := range []databucket.Scope{alice, bob, global} {
		z.refresh()
		z.want(scope, "get", "5")
		z.claim(scope, "claim", "x", false)
		z.swap(scope, "swap", "5", "5", true, databucket.KeepExpiry())
		z.incr(scope, "incr", 1, 6, databucket.TTL(time.Hour))
		z.set(scope, "keep", "6", databucket.KeepExpiry(), databucket.TTL(time.Hour))
		z.expires(scope, "keep", 10)
	}
	z.clock.Advance(time.Nanosecond)
	z.wantAt(0, alice, "get", none)
	for _, scope := range []databucket.Scope{alice, bob, global} {
		z.want(scope, "get", none)
		z.del(scope, "delete", false)
		z.claim(scope, "claim", "x", true)
		z.swap(scope, "swap", "5", "6", false)
		value, ok, err := z.Take(t.Context(), scope, "take")
		must(t, err)
		testkit.Equal(t, "Take", orNone(value, ok), none)
		z.incr(scope, "incr", 1, 1, databucket.TTL(time.Minute))
		z.expires(scope, "incr", 71)
		z.set(scope, "keep", "7", databucket.KeepExpiry())
		z.expires(scope, "keep", 0)
	}
	testkit.Equal(t, "rows that reads left", z.sql.Text("SELECT COUNT(*) FROM data_buckets WHERE `key` = 'get'"), "3")
}

func TestPlainWritesClearTheExpiry(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	z.set(alice, "k", "1", databucket.ExpiresAt(time.Unix(testkit.Epoch+60, 0)))
	z.expires(alice, "k", 60)
	z.set(alice, "k", "2")
	z.expires(alice, "k", 0)
	z.swap(alice, "k", "2", "3", true, databucket.TTL(time.Minute))
	z.expires(alice, "k", 60)
	z.swap(alice, "k", "3", "3", true)
	z.expires(alice, "k", 0)
	z.set(alice, "k", "4", databucket.TTL(-5*time.Second))
	z.want(alice, "k", none)
}

func TestComparison(t *testing.T) {
	t.Parallel()
	// want has a digit for each operator that passes, by EQEmu's number.
	for _, c := range []struct{ value, rule, want string }{
		{"5", "5", "0236"}, {"4", "5", "1357"}, {"10", "9", "1247"}, {"05", "5", "1237"}, {"-2", "-1", "1357"},
		{"", "0", "1237"}, {"", "", "0236"}, {"a", "a", "06"}, {"a", "A", "17"}, {"7.10", "7.1", "17"}, {" 5", "5", "17"},
		{"b", "a|b", "16"}, {"b", "a| b", "17"}, {"", "a|", "16"},
		{"1", "1|3", "168"}, {"3", "1|3", "168"}, {"2", "1|3", "178"}, {"4", "1|3", "179"}, {"", "|3", "168"},
		{"x", "1|3", "17"}, {"2", "1|x", "17"}, {"2", "1|3|5", "17"}, {"9223372036854775808", "1", "17"},
	} {
		got := ""
		for op := range databucket.Comparison(11) {
			if op.Match(c.value, c.rule) {
				got += string(rune('0' + op))
			}
		}
		testkit.Equal(t, c.value+" against "+c.rule, got, c.want)
	}
}
