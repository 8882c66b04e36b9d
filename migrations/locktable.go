package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// lockTable has one row: who may migrate, and until when. It stays after a run,
// because dropping it would race with the runs that are waiting on it.
const lockTable = "databucket_migration_lock"

// firstTerm is how long a killed run keeps the next one waiting.
const firstTerm = 15 * time.Second

// A tableLock is the migration lock where GET_LOCK is refused, or does not reach
// the other nodes of a cluster.
//
// Nothing frees a row when its holder dies, so the lock lasts for a term, which
// the holder renews between statements. During a statement that takes longer,
// another run can take the lock. That is safe, because each step is atomic and
// can be repeated: the old holder sends nothing more and starts again, and so
// does the new one if it trips over the old one's last statement.
type tableLock struct {
	session driverSession // the lock's own statements use it directly
	holder  int64
	term    time.Duration
	lost    bool
}

var errLockLost = errors.New("another run has taken the migration lock")

// The servers' numbers for a statement that lost to another, and did nothing.
var lostRace = []uint16{1020, 1180, sqlconn.LockWait, 1213, 3101}

// execPastRaces repeats a statement that lost to another, a few times.
func execPastRaces(ctx context.Context, db *sql.DB, statement string) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		_, err := db.ExecContext(ctx, statement)
		if attempt == attempts || !sqlconn.ServerError(err, lostRace...) {
			return err
		}
		if err := sqlconn.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

func newTableLock(ctx context.Context, db *sql.DB, session driverSession) (*tableLock, error) {
	// On a cluster, even a CREATE that does nothing aborts writes to the table.
	exists, err := tableExists(ctx, db, lockTable)
	if err == nil && !exists {
		// Runs on two nodes can get here at once.
		err = execPastRaces(ctx, db, "CREATE TABLE IF NOT EXISTS "+lockTable+
			" (id int PRIMARY KEY, holder bigint NOT NULL, expires bigint NOT NULL, renewals bigint NOT NULL) ENGINE = InnoDB")
	}
	return &tableLock{session: session, holder: 1 + rand.Int64N(1<<62), term: firstTerm}, err
}

// run calls work under the lock, and again if another run got in its way.
func (l *tableLock) run(ctx context.Context, work func() error) error {
	defer l.release(ctx)
	for {
		tookOver, err := l.take(ctx)
		if err != nil {
			return fmt.Errorf("waiting for the migration lock in %s: %w", lockTable, err)
		}
		if err = work(); err == nil || ctx.Err() != nil {
			return err
		}
		// The statement that failed may have been a long one.
		renewErr := l.renew(ctx)
		if !l.lost && (!tookOver || renewErr != nil) {
			return err
		}
		// Otherwise two runs with the same slow step could take the lock from each other for ever.
		l.term *= 2
	}
}

// take waits for the lock. It reports whether the last holder had let it expire.
func (l *tableLock) take(ctx context.Context) (tookOver bool, err error) {
	for {
		l.lost = false
		if _, err := l.changes(ctx, "INSERT IGNORE INTO "+lockTable+" VALUES (1, 0, 0, 0)"); err != nil {
			return false, err
		}
		if got, err := l.claim(ctx, fmt.Sprintf("holder IN (0, %d)", l.holder)); got || err != nil {
			return false, err
		}
		if got, err := l.claim(ctx, "holder <> 0 AND expires < UNIX_TIMESTAMP()"); got || err != nil {
			return true, err
		}
		if err := sqlconn.Sleep(ctx, 100*time.Millisecond+rand.N(200*time.Millisecond)); err != nil {
			return false, err
		}
	}
}

// renew comes before each statement of the work.
func (l *tableLock) renew(ctx context.Context) error {
	if !l.lost {
		got, err := l.claim(ctx, fmt.Sprintf("holder = %d", l.holder))
		if got || err != nil {
			return err
		}
		l.lost = true
	}
	return errLockLost
}

// release may fail, since the lock then expires.
func (l *tableLock) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = l.changes(ctx, fmt.Sprintf("UPDATE %s SET holder = 0 WHERE id = 1 AND holder = %d", lockTable, l.holder))
}

// claim begins a new term if the row meets a condition. It counts renewals so
// that the row always changes, which is what the server reports.
func (l *tableLock) claim(ctx context.Context, condition string) (bool, error) {
	return l.changes(ctx, fmt.Sprintf("UPDATE %s SET holder = %d, expires = UNIX_TIMESTAMP() + %d, renewals = renewals + 1 WHERE id = 1 AND %s",
		lockTable, l.holder, l.term/time.Second, condition))
}

// changes reports whether a statement changed the row.
func (l *tableLock) changes(ctx context.Context, query string) (bool, error) {
	result, err := l.session.ExecContext(ctx, query, nil)
	if sqlconn.ServerError(err, lostRace...) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}
