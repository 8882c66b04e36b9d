package core

// A Row is what is known of one row of the table. The zero Row is unknown.
type Row struct {
	Value   string
	Expires uint32 // in Unix seconds; 0 is never
	State   State
}

// A State says whether a row exists.
type State uint8

// A row that is Present may have expired.
const (
	Unknown State = iota
	Absent
	Present
)

var (
	// UnknownRow may be present or absent.
	UnknownRow = Row{}
	// NoRow is known to be absent.
	NoRow = Row{State: Absent}
)

// Stored returns a row that is present.
func Stored(value string, expires uint32) Row { return Row{value, expires, Present} }

// Live is the one definition of expiry in Go. sqltable.Live says the same in SQL.
func (r Row) Live(now int64) bool {
	return r.State == Present && (r.Expires == 0 || now <= int64(r.Expires))
}

// Expired reports a row that is still in the table, and no longer live.
func (r Row) Expired(now int64) bool { return r.State == Present && !r.Live(now) }

// A KeyedRow is a row with its key.
type KeyedRow struct {
	RowKey
	Row
}

// A LockedRow is a row that a transaction has locked, with the changes that its
// commit will write.
type LockedRow struct {
	Key    RowKey // spelled as it is stored, or will be
	ID     uint64 // 0 for a row that is absent
	Before Row
	Draft  Draft
	Lossy  bool // the connection's character set could not spell its value
}

// Changed reports whether the commit must write the row.
func (r *LockedRow) Changed() bool { return r.Draft.Row() != r.Before }
