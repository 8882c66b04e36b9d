package history

import (
	"context"
	"fmt"
	"strings"
)

// A writer is the author of a record, or its database account if it names none.
const (
	authorPrefix  = "author:"
	accountPrefix = "account:"
)

// Writer returns the Who of a [Filter] for the records of the same writer, from any host.
func (r Record) Writer() string {
	if r.Author != "" {
		return authorPrefix + r.Author
	}
	return accountPrefix + parseAccount(r.Who).user
}

// utf8Literal spells text in hexadecimal, because labels are UTF-8 whatever the connection's character set.
func utf8Literal(text string) string { return fmt.Sprintf("CONVERT(X'%x' USING utf8mb4)", text) }

func authorIs(name string) string {
	return "LOWER(COALESCE(author, '')) = LOWER(" + utf8Literal(name) + ") COLLATE utf8mb4_bin"
}

// accountIs takes user or user@host.
func accountIs(name string) string {
	text := utf8Literal(name)
	return "LEFT(CONCAT(who, '@'), CHAR_LENGTH(" + text + ") + 1) = CONCAT(" + text + ", '@') COLLATE utf8mb4_bin"
}

// byWriter returns s for the records of one writer. Staff often use the game's own
// account, so "account:" has only the records that name no author.
func (h *History) byWriter(ctx context.Context, s search, who string) (search, error) {
	if name, ok := strings.CutPrefix(who, authorPrefix); ok && name != "" {
		return s.and(authorIs(name)), nil
	}
	if name, ok := strings.CutPrefix(who, accountPrefix); ok {
		return s.and(accountIs(name) + " AND " + authorIs("")), nil
	}
	// An author who has nothing among these records may still be the one that is
	// meant, and so may an account that is at work now.
	from, args := s.and(accountIs(who) + " AND NOT " + authorIs(who)).from("")
	both, err := one[bool](ctx, h.db, "SELECT TRUE FROM "+table+" FORCE INDEX (by_operation) WHERE operation IS NOT NULL AND "+authorIs(who)+" LIMIT 1")
	if both {
		both, err = one[bool](ctx, h.db, "SELECT EXISTS (SELECT 1 FROM (SELECT who, author FROM "+table+" WHERE id > 0 ORDER BY id DESC LIMIT "+itoa(pageSize)+") AS newest"+
			" WHERE "+accountIs(who)+" AND NOT "+authorIs(who)+") OR EXISTS (SELECT 1"+from+")", args...)
	}
	if both {
		return s, &AmbiguousWriterError{who}
	}
	return s.and("(" + accountIs(who) + " OR " + authorIs(who) + ")"), err
}
