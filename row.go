package databucket

import "time"

// A Bucket is one stored value.
type Bucket struct {
	Scope      Scope
	Key, Value string
	Expires    time.Time // zero: never
}

// A row is what is known of one row of the table. The cache and the repository
// both use it. The zero row is unknown.
type row struct {
	value   string
	expires uint32
	state   rowState
}

type rowState uint8

const (
	unknown rowState = iota
	absent
	present // though perhaps expired
)

// live is the one definition of expiry in Go. liveSQL says the same in SQL.
func (r row) live(now int64) bool {
	return r.state == present && (r.expires == 0 || now <= int64(r.expires))
}

// A keyedRow is a row with its key.
type keyedRow struct {
	key string
	row row
}

// placeholder is the row that a transaction stores under an absent key, so that
// it has a row to lock. Its value is NULL and it expired long ago, so every
// reader takes it for absent.
var placeholder = row{expires: 1, state: present}
