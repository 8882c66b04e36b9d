// Package staff keeps the people who may use the page, with their sign-in links
// and sessions. It makes its own two tables, which no zone needs.
package staff

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/databucket/databucket/internal/sqlconn"
)

// MaxNameLength is the most characters in a member's name.
const MaxNameLength = 64

// Names are equal whatever their case and accents. Under utf8mb4_general_ci, which
// earlier releases used, all emoji are equal too.
const (
	nameCollation = "utf8mb4_unicode_520_ci"
	nameColumn    = "name varchar(64) CHARACTER SET utf8mb4 COLLATE " + nameCollation + " NOT NULL"
	// isNamed takes the name twice. The first comparison uses the index.
	isNamed = "name = ? AND name = CONVERT(? USING utf8mb4) COLLATE " + nameCollation
)

var tables = []string{
	`CREATE TABLE IF NOT EXISTS databucket_staff (
		id bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
		` + nameColumn + ` UNIQUE,
		role enum('viewer', 'repairer', 'admin') NOT NULL,
		added bigint NOT NULL,
		signed_in bigint NOT NULL DEFAULT 0
	) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_general_ci`,
	`CREATE TABLE IF NOT EXISTS databucket_staff_secrets (
		hash char(64) CHARACTER SET ascii NOT NULL PRIMARY KEY,
		member bigint NOT NULL,
		kind enum('link', 'session') NOT NULL,
		expires bigint NOT NULL,
		KEY by_member (member)
	) ENGINE = InnoDB`,
}

// ErrNoMember reports a name that is not on the staff.
var ErrNoMember = errors.New("nobody on the staff has that name")

// A Member is one person on the staff.
type Member struct {
	ID       int64
	Name     string
	Role     Role
	Added    time.Time
	SignedIn time.Time // the last time; zero if never
}

// A Roster is one database's staff. It is safe for concurrent use, and caches
// nothing, so that a removal takes effect at once in every process.
type Roster struct {
	db  *sqlconn.Client
	now func() time.Time
}

// New does no I/O.
func New(db *sqlconn.Client, now func() time.Time) *Roster { return &Roster{db, now} }

// Add puts someone on the staff, and returns the secret of their first link.
// It makes the tables if they are missing.
func (r *Roster) Add(ctx context.Context, name string, role Role) (link string, err error) {
	if err := checkName(name); err != nil {
		return "", err
	}
	add := func(tx *sqlconn.Tx) error {
		_, err := tx.Exec(ctx, "INSERT INTO databucket_staff (name, role, added) VALUES (?, ?, ?)", name, role.String(), r.now().Unix())
		if err == nil {
			link, err = r.replaceLink(ctx, tx, name)
		}
		return err
	}
	err = r.transact(ctx, add)
	if sqlconn.ServerError(err, sqlconn.NoTable) {
		for _, create := range tables {
			if _, err := r.db.Exec(ctx, sqlconn.Statement{Query: create}); err != nil {
				return "", fmt.Errorf("making the staff's tables: %w", err)
			}
		}
		err = r.transact(ctx, add)
	}
	if sqlconn.ServerError(err, sqlconn.Duplicate) {
		if err := r.tellApart(ctx, name); err != nil {
			return "", err
		}
		err = r.transact(ctx, add)
	}
	if sqlconn.ServerError(err, sqlconn.Duplicate) {
		return "", fmt.Errorf("%q is on the staff already; `staff link` gives a new link, and to change the role, `staff remove` them first", name)
	}
	return link, err
}

// tellApart upgrades the table, if it takes a name for that of another member.
func (r *Roster) tellApart(ctx context.Context, name string) error {
	same, err := selectMembers(ctx, r.db, "WHERE "+isNamed, name, name)
	if err != nil || len(same) > 0 {
		return err
	}
	if _, err := r.db.Exec(ctx, sqlconn.Statement{Query: "ALTER TABLE databucket_staff MODIFY " + nameColumn}); err != nil {
		return fmt.Errorf("upgrading databucket_staff, which cannot tell %q from another member's name: %w", name, err)
	}
	return nil
}

func checkName(name string) error {
	switch length := utf8.RuneCountInString(name); {
	case length == 0 || length > MaxNameLength:
		return fmt.Errorf("a name has 1 to %d characters, and this has %d", MaxNameLength, length)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("the name %q has a character that cannot be shown", name)
	case strings.TrimSpace(name) != name:
		return fmt.Errorf("the name %q begins or ends with a space", name)
	}
	return nil
}

// Remove takes someone off the staff, and ends their links and sessions.
func (r *Roster) Remove(ctx context.Context, name string) error {
	return named(name, r.transact(ctx, func(tx *sqlconn.Tx) error {
		m, err := lock(ctx, tx, name)
		if err == nil {
			_, err = tx.Exec(ctx, "DELETE FROM databucket_staff_secrets WHERE member = ?", m.ID)
		}
		if err == nil {
			_, err = tx.Exec(ctx, "DELETE FROM databucket_staff WHERE id = ?", m.ID)
		}
		return err
	}))
}

// List returns everyone, by name.
func (r *Roster) List(ctx context.Context) ([]Member, error) {
	members, err := selectMembers(ctx, r.db, "ORDER BY name")
	if sqlconn.ServerError(err, sqlconn.NoTable) {
		return nil, nil
	}
	return members, err
}

// named is the error of a call on one member. Without the tables, there are none.
func named(name string, err error) error {
	if errors.Is(err, ErrNoMember) || sqlconn.ServerError(err, sqlconn.NoTable) {
		return fmt.Errorf("%q: %w", name, ErrNoMember)
	}
	return err
}

// transact commits if body returns nil.
func (r *Roster) transact(ctx context.Context, body func(*sqlconn.Tx) error) error {
	return r.db.Transact(ctx, func(tx *sqlconn.Tx) error {
		if err := body(tx); err != nil {
			return err
		}
		return tx.Commit(ctx)
	})
}

func lock(ctx context.Context, tx *sqlconn.Tx, name string) (Member, error) {
	found, err := selectMembers(ctx, tx, "WHERE "+isNamed+" FOR UPDATE", name, name)
	if err != nil {
		return Member{}, err
	}
	if len(found) == 0 {
		return Member{}, ErrNoMember
	}
	return found[0], nil
}

func selectMembers(ctx context.Context, from sqlconn.Source, rest string, args ...any) ([]Member, error) {
	rows, err := sqlconn.Select[struct {
		ID, Added, SignedIn int64
		Name, Role          string
	}](ctx, from, "SELECT id, name, role, added, signed_in AS signedin FROM databucket_staff "+rest, args...)
	members := make([]Member, len(rows))
	for i, row := range rows {
		role, _ := ParseRole(row.Role) // one that we do not know may do nothing
		members[i] = Member{ID: row.ID, Name: row.Name, Role: role, Added: time.Unix(row.Added, 0)}
		if row.SignedIn != 0 {
			members[i].SignedIn = time.Unix(row.SignedIn, 0)
		}
	}
	return members, err
}
