package databucket

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/core"
)

// An Expiry is a [WriteOption] that says when a bucket ends. The zero Expiry
// is never. The table keeps whole Unix seconds, and a bucket is live through
// the second in which it expires, by the database's clock.
type Expiry struct {
	at       time.Time
	ttl      time.Duration
	relative bool
}

// TTL expires a bucket d after the write, rounded up to a whole second.
func TTL(d time.Duration) Expiry { return Expiry{ttl: d, relative: true} }

// ExpiresAt expires a bucket at t. The zero time is never, as in [Bucket].
func ExpiresAt(t time.Time) Expiry { return Expiry{at: t} }

// Duration returns the duration of an Expiry made by [TTL] or [ParseExpiry].
// For never, and for a fixed time, ok is false.
func (e Expiry) Duration() (d time.Duration, ok bool) { return e.ttl, e.relative }

func (e Expiry) never() bool { return !e.relative && e.at.IsZero() }

// column returns the value for the expires column, in which 0 is never.
func (e Expiry) column(now int64) (uint32, error) {
	if e.never() {
		return 0, nil
	}
	at := e.at.Unix()
	if e.relative {
		at = now + int64(e.ttl/time.Second)
		if e.ttl%time.Second > 0 {
			at++
		}
	}
	if at < 1 || at > math.MaxUint32 {
		return 0, fmt.Errorf("%w: %s is outside 1970 to February 2106", ErrInvalidExpiry, time.Unix(at, 0).UTC().Format(time.RFC3339))
	}
	return uint32(at), nil
}

func expiryTime(expires uint32) time.Time {
	if expires == 0 {
		return time.Time{}
	}
	return time.Unix(int64(expires), 0)
}

const expiryNumber = `(\d+(?:\.\d+)?)`

var (
	expirySeconds   = regexp.MustCompile(`^` + expiryNumber + `$`)
	expiryUnitFirst = regexp.MustCompile(`^([smhdwy])` + expiryNumber + `$`)
	expiryTerm      = regexp.MustCompile(`^` + expiryNumber + ` *([a-z]+) *`)
)

// unitSeconds returns 0 for a word that is no unit. A month has no fixed length.
func unitSeconds(unit string) int64 {
	switch unit {
	case "s", "sec", "secs", "second", "seconds":
		return 1
	case "m", "min", "mins", "minute", "minutes":
		return 60
	case "h", "hr", "hrs", "hour", "hours":
		return 3600
	case "d", "day", "days":
		return 86400
	case "w", "week", "weeks":
		return 7 * 86400
	case "y", "yr", "yrs", "year", "years":
		return 31556926 // EQEmu's year
	}
	return 0
}

// ParseExpiry reads an expiry as quest scripts write it: seconds ("600"), a
// unit and a number ("H24"), or numbers with units ("7d", "1h30m", "2 days").
// The units are s, m, h, d, w and y, or their names, in either case. "" and
// "F" are never. Anything else is [ErrInvalidExpiry].
func ParseExpiry(s string) (Expiry, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	if s == "" || text == "f" {
		return Expiry{}, nil
	}
	fail := func(why string) (Expiry, error) {
		return Expiry{}, opError("parse expiry "+core.Quote(s), fmt.Errorf("%w: %s", ErrInvalidExpiry, why))
	}
	text, negative := strings.CutPrefix(text, "-")
	total, ok := sumTerms(text)
	if !ok {
		return fail("want seconds or units of s, m, h, d, w and y, such as 600, H24, 7d or 1h30m")
	}
	if total.Cmp(big.NewRat(math.MaxUint32, 1)) > 0 {
		return fail("it is outside 1970 to February 2106")
	}
	seconds := new(big.Int).Quo(total.Num(), total.Denom()).Int64()
	if negative {
		seconds = -seconds
	} else if !total.IsInt() {
		seconds++
	}
	return TTL(time.Duration(seconds) * time.Second), nil
}

// sumTerms adds exactly: in floating point, 1.1h would round up to 3961 s.
func sumTerms(text string) (*big.Rat, bool) {
	if text == "" || len(text) > 100 {
		return nil, false
	}
	if expirySeconds.MatchString(text) {
		text += "s"
	}
	text = expiryUnitFirst.ReplaceAllString(text, "${2}${1}")
	total := new(big.Rat)
	for text != "" {
		term := expiryTerm.FindStringSubmatch(text)
		if term == nil {
			return nil, false
		}
		n, ok := new(big.Rat).SetString(term[1])
		unit := unitSeconds(term[2])
		if !ok || unit == 0 {
			return nil, false
		}
		total.Add(total, n.Mul(n, big.NewRat(unit, 1)))
		text = text[len(term[0]):]
	}
	return total, true
}
