package staff

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// How long a link can be used, and how long the session that it starts lasts.
const (
	LinkLifetime    = 24 * time.Hour
	SessionLifetime = 30 * 24 * time.Hour
)

// ErrBadSecret reports a link or session that is unknown, used or expired.
var ErrBadSecret = errors.New("the link or session is not valid")

// hash needs no salt or stretching, because a secret is 128 random bits.
func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// NewLink returns the secret of a new sign-in link. The member's unused link
// stops working, and their sessions go on.
func (r *Roster) NewLink(ctx context.Context, name string) (link string, err error) {
	err = r.transact(ctx, func(tx *sqlconn.Tx) (err error) {
		link, err = r.replaceLink(ctx, tx, name)
		return err
	})
	return link, named(name, err)
}

func (r *Roster) replaceLink(ctx context.Context, tx *sqlconn.Tx, name string) (string, error) {
	m, err := lock(ctx, tx, name)
	if err != nil {
		return "", err
	}
	if _, err := tx.Exec(ctx, "DELETE FROM databucket_staff_secrets WHERE member = ? AND (kind = 'link' OR expires < ?)", m.ID, r.now().Unix()); err != nil {
		return "", err
	}
	link := rand.Text()
	return link, r.issue(ctx, tx, m, "link", link, LinkLifetime)
}

func (r *Roster) issue(ctx context.Context, tx *sqlconn.Tx, m Member, kind, secret string, lifetime time.Duration) error {
	_, err := tx.Exec(ctx, "INSERT INTO databucket_staff_secrets (hash, member, kind, expires) VALUES (?, ?, ?, ?)", hash(secret), m.ID, kind, r.now().Add(lifetime).Unix())
	return err
}

// ByLink says whose link this is, and does not use it up.
func (r *Roster) ByLink(ctx context.Context, link string) (Member, error) {
	return r.holder(ctx, "link", link)
}

// BySession says whose session this is.
func (r *Roster) BySession(ctx context.Context, session string) (Member, error) {
	return r.holder(ctx, "session", session)
}

func (r *Roster) holder(ctx context.Context, kind, secret string) (Member, error) {
	found, err := selectMembers(ctx, r.db, "JOIN databucket_staff_secrets ON member = id WHERE hash = ? AND kind = ? AND expires >= ?", hash(secret), kind, r.now().Unix())
	switch {
	case len(found) > 0:
		return found[0], nil
	case err == nil || sqlconn.ServerError(err, sqlconn.NoTable):
		return Member{}, ErrBadSecret
	}
	return Member{}, err
}

// SignIn uses up a link, and returns the secret of a new session.
//
// attempt is random text from the form, or "". A browser that sends a form twice
// drops the first answer, so the same link and attempt give the same session again.
// The link alone never does.
func (r *Roster) SignIn(ctx context.Context, link, attempt string) (session string, err error) {
	session = hash(link + " " + cmp.Or(attempt, rand.Text()))
	if err = r.startSession(ctx, link, session); errors.Is(err, ErrBadSecret) {
		_, err = r.BySession(ctx, session)
	}
	if err != nil {
		return "", err
	}
	return session, nil
}

func (r *Roster) startSession(ctx context.Context, link, session string) error {
	m, err := r.ByLink(ctx, link)
	if err != nil {
		return err
	}
	return r.transact(ctx, func(tx *sqlconn.Tx) error {
		if _, err := tx.Exec(ctx, "UPDATE databucket_staff SET signed_in = ? WHERE id = ?", r.now().Unix(), m.ID); err != nil {
			return err
		}
		// Of several callers with one link, only one deletes its row.
		deleted, err := tx.Exec(ctx, "DELETE FROM databucket_staff_secrets WHERE hash = ?", hash(link))
		if err != nil {
			return err
		}
		if n, err := deleted.RowsAffected(); err != nil || n == 0 {
			return errors.Join(err, ErrBadSecret)
		}
		return r.issue(ctx, tx, m, "session", session, SessionLifetime)
	})
}

// SignOut ends one session.
func (r *Roster) SignOut(ctx context.Context, session string) error {
	_, err := r.db.Exec(ctx, sqlconn.Statement{Query: "DELETE FROM databucket_staff_secrets WHERE hash = ?", Args: []any{hash(session)}})
	return err
}
