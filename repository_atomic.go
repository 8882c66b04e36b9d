package databucket

import (
	"context"
	"math"
)

// These statements report through LAST_INSERT_ID(x), which puts x in the
// reply. They assign expires last, so that every test sees the old expiry.
const (
	// declined is what incrRow reports if it leaves the row alone. Should a true
	// sum ever equal it, the caller's slower way finds that sum again.
	declined    = math.MinInt64 + 1
	declinedSQL = "-9223372036854775807"

	// wasExpired is expiredSQL where NULL counts as false, and is quicker to parse.
	wasExpired = "expires BETWEEN 1 AND ?"

	// Only a number that survives a round trip through CAST is added to here.
	incrRow = insertRow + " ON DUPLICATE KEY UPDATE value = CASE" +
		" WHEN " + wasExpired + " THEN CAST(LAST_INSERT_ID(?) AS SIGNED)" +
		" WHEN CAST(CAST(value AS SIGNED) AS BINARY) = CAST(value AS BINARY) AND CAST(value AS SIGNED) BETWEEN ? AND ?" +
		" THEN CAST(LAST_INSERT_ID(CAST(value AS SIGNED) + ?) AS SIGNED)" +
		" WHEN LAST_INSERT_ID(" + declinedSQL + ") THEN value END," +
		" expires = IF(" + wasExpired + ", ?, expires)"

	claimRow = insertRow + " ON DUPLICATE KEY UPDATE value = IF(LAST_INSERT_ID(" + wasExpired + "), ?, value)," +
		" expires = IF(" + wasExpired + ", ?, expires)"

	// Under the collation 'B' = 'b ', and a latin1 column has other bytes.
	holdsBytes = "CAST(CONVERT(COALESCE(value, '') USING utf8mb4) AS BINARY) = CAST(CONVERT(? USING utf8mb4) AS BINARY)"
)

// addable returns the range of numbers to which delta can be added.
func addable(delta int64) (low, high int64) {
	return math.MinInt64 - min(delta, 0), math.MaxInt64 - max(delta, 0)
}

// incr adds delta, whose text is w.value. If the row holds anything unusual,
// or the sum would overflow, it changes nothing and done is false.
func (r *repository) incr(ctx context.Context, w write, delta int64) (sum int64, done bool, after row, err error) {
	low, high := addable(delta)
	expires := int64(w.expires)
	o, err := r.exec(ctx, incrRow, w.args(w.value, expires, w.now-1, delta, low, high, delta, w.now-1, expires)...)
	switch {
	case serverError(err, errTruncatedNumber): // strict mode's answer to CAST('abc' AS SIGNED)
		return 0, false, row{}, nil
	case o.affected == 1:
		return delta, true, w.row(), err
	}
	return o.id, o.affected > 0 || o.id != declined, row{}, err
}

func (r *repository) claim(ctx context.Context, w write) (won bool, err error) {
	expires := int64(w.expires)
	o, err := r.exec(ctx, claimRow, w.args(w.value, expires, w.now-1, w.value, w.now-1, expires)...)
	return o.affected > 0 || o.id == 1, err
}

func (r *repository) swap(ctx context.Context, w write, old string) (swapped bool, err error) {
	set, args := "value = ?", []any{w.value}
	if !w.keep {
		set, args = set+", expires = ?", append(args, int64(w.expires))
	}
	if w.value == old {
		set += ", id = LAST_INSERT_ID(id)" // a match that changes nothing affects no row
	}
	o, err := r.exec(ctx, "UPDATE data_buckets FORCE INDEX (`keys`) SET "+set+" WHERE "+atRow+" AND "+liveSQL+" AND "+holdsBytes,
		append(w.appendArgs(args), w.now-1, old)...)
	return o.affected > 0 || o.id != 0, err
}
