package databucket

// A rowKey names one row of the table.
type rowKey struct {
	scope Scope
	key   string
}

// A row is what is known of one row: the word that the cache and the
// repository have in common. The zero row is unknown.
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

// A keyedRow is a row with its key.
type keyedRow struct {
	key string
	row
}

// live is the one definition of expiry in Go; liveSQL is its twin.
func (r row) live(now int64) bool {
	return r.state == present && (r.expires == 0 || now <= int64(r.expires))
}
