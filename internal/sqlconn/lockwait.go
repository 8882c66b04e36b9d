package sqlconn

import (
	"fmt"
	"time"
)

// lockWaits says how long the server waits for a lock. It is zero for a
// borrowed pool, whose sessions we do not set up.
//
// A write outside a transaction commits as soon as it has its locks. So its
// failure is definite only if the server gives up before we do. But the server
// limits each wait and not their sum, and one statement can wait for a hold's
// row, an index entry and the row itself, in turn. MySQL has no limit on a
// write's whole time, and cannot change the wait for a single statement.
//
// So a session waits only a short time for each lock, and several such waits fit
// in the timeout. A call whose short wait has run out tries a second time:
//
//	a write, or a transaction   in a transaction that waits for the rest of the time;
//	                            that is definite however many locks it meets
//	a read                      with the same short wait, until the time is used up
//
// A call that meets no lock pays nothing for this.
type lockWaits struct {
	row, table time.Duration // in all, for a lock on a row and on a table
	first      time.Duration // the part of those that a first try waits
}

// mysqlTick is how often MySQL looks for waits that have run out.
const mysqlTick = time.Second

// newLockWaits leaves a margin of two seconds before the timeout. The servers
// count in whole seconds.
func newLockWaits(timeout time.Duration) lockWaits {
	total := max(time.Second, timeout.Truncate(time.Second)-2*time.Second)
	return lockWaits{row: total, table: total, first: max(time.Second, (timeout / 5).Truncate(time.Second))}
}

// withoutSecondTry gives the first try all the time.
func (w lockWaits) withoutSecondTry() lockWaits {
	w.first = max(w.row, w.table)
	return w
}

func (w lockWaits) hasSecondTry() bool { return w.row > w.first }

// firstSettings, secondSettings and wholeSettings continue a SET.
func (w lockWaits) firstSettings() string {
	return lockSettings(min(w.row, w.first), min(w.table, w.first))
}

func (w lockWaits) secondSettings() string {
	return lockSettings(w.row-w.first, max(w.table-w.first, time.Second))
}

func (w lockWaits) wholeSettings() string { return lockSettings(w.row, w.table) }

func lockSettings(row, table time.Duration) string {
	return fmt.Sprintf("innodb_lock_wait_timeout = %d, lock_wait_timeout = %d", row/time.Second, table/time.Second)
}

// firstTryLimit is the time to allow for a first try that waits for a hold's row,
// an index entry and its own row.
func (w lockWaits) firstTryLimit() time.Duration {
	if !w.hasSecondTry() {
		return w.row + mysqlTick
	}
	return 3*w.first + mysqlTick
}

// firstWaitRanOut tells a wait that ran out from the same error of a NOWAIT,
// which comes at once and which its caller wants to see.
func (w lockWaits) firstWaitRanOut(err error, took time.Duration) bool {
	return err != nil && w.hasSecondTry() && took > min(w.first, w.table)/2 && ServerError(err, LockWait)
}

// repeatAfterLockWaits gives a read the whole wait for a table lock.
func (p *Pool) repeatAfterLockWaits(read func() error) error {
	for waited := p.waits.first; ; waited += p.waits.first {
		sent := time.Now()
		err := read()
		if err == nil || waited >= p.waits.table || !p.waits.firstWaitRanOut(err, time.Since(sent)) {
			return err
		}
	}
}

// beginSecondTry reports whether a write that failed with err is to run again on
// this lease. Keeping the lease spares it a second wait for a connection.
func (l *lease) beginSecondTry(err error) bool {
	if l.firstLockWait == 0 || l.abandoned != nil || l.inTransaction || l.discard || !ServerError(err, LockWait) {
		return false
	}
	// The session will have other settings. After a second of waiting, a new
	// connection costs little, and needs no statement that could fail.
	l.secondTry, l.discard = true, true
	return true
}
