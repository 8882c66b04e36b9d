package history

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/sqlconn"
)

// An account is one of the database's.
type account struct{ user, host string }

// parseAccount reads user@host, in which the user may have an @ too.
func parseAccount(text string) account {
	at := strings.LastIndexByte(text, '@')
	if at < 0 {
		return account{} // a role
	}
	return account{strings.Trim(text[:at], "'"), strings.Trim(text[at+1:], "'")}
}

func (a account) String() string { return a.user + "@" + a.host }

func (a account) quoted() string {
	escape := strings.NewReplacer("`", "``").Replace
	return "`" + escape(a.user) + "`@`" + escape(a.host) + "`"
}

// gameAccount is the account that loads the game's backups, or zero if that is unclear.
func (s *findings) gameAccount() account {
	switch definer := parseAccount(s.Definer); {
	case len(s.Problems) == 0 && slices.Contains(s.candidates, definer):
		return definer
	case slices.Contains(s.candidates, s.self):
		return s.self
	case len(s.candidates) == 1:
		return s.candidates[0]
	}
	return account{}
}

// betterDefiner is the game's account, unless that is the definer or may be.
func (s *findings) betterDefiner() account {
	if slices.Contains(s.candidates, parseAccount(s.Definer)) {
		return account{}
	}
	return s.gameAccount()
}

const statementLogWarning = "with binlog_format = STATEMENT a replica makes records of its own, with wrong times, and cannot restore or undo; " +
	"set binlog_format = MIXED or ROW"

// A replica that replays a statement has no client, so USER() gives no host.
const isReplayed = "RIGHT(who, 1) IN ('', '@')"

var errReplayed = errors.New("this server made some of these records as a replica under binlog_format = STATEMENT, so their times are wrong; work on the primary")

// addWarnings looks for what would stop the loading of a backup, or mislead a replica.
func (h *History) addWarnings(ctx context.Context, s *findings) error {
	server, err := one[struct {
		Self                  string
		Statements, Untrusted bool
	}](ctx, h.db, "SELECT CURRENT_USER() AS self, @@log_bin AND @@global.binlog_format = 'STATEMENT' AS statements, "+
		"@@log_bin AND NOT @@log_bin_trust_function_creators AS untrusted")
	if err != nil {
		return err
	}
	s.self, s.statementLog = parseAccount(server.Self), server.Statements
	// EQEmu's account has ALL ON db.*. An ordinary account sees only its own grants.
	grantees, err := sqlconn.Select[string](ctx, h.db, "SELECT grantee FROM information_schema.schema_privileges "+
		"WHERE CAST(DATABASE() AS BINARY) LIKE CAST(table_schema AS BINARY) AND privilege_type IN ('SELECT', 'INSERT', 'CREATE', 'DROP', 'TRIGGER') "+
		"GROUP BY grantee HAVING COUNT(DISTINCT privilege_type) = 5 ORDER BY grantee")
	if err != nil {
		return err
	}
	var names []string
	for _, grantee := range grantees {
		if a := parseAccount(grantee); a.user != "" && a.host != "" {
			s.candidates, names = append(s.candidates, a), append(names, a.String())
		}
	}
	if s.Definer == "" {
		return nil
	}
	const stops, orSkip = " would stop at data_buckets, and leave the later tables unrestored", "; or make backups with --skip-triggers"
	if len(names) > 0 && !slices.Contains(names, s.Definer) {
		s.Warnings = append(s.Warnings, "loading a backup as "+strings.Join(names, " or ")+stops+" (error 1227), because the triggers' definer is "+s.Definer+
			"; enable history again as the game's account, after disabling it as "+s.Definer+" if this warning stays"+orSkip)
	}
	if server.Untrusted {
		s.Warnings = append(s.Warnings, "with binary logging on, loading a backup as an account without SUPER"+stops+
			" (error 1419); set log_bin_trust_function_creators = 1 in the server's configuration"+orSkip)
	}
	if s.statementLog {
		s.Warnings = append(s.Warnings, statementLogWarning)
	}
	if s.hasTable {
		replayed, err := one[bool](ctx, h.db, "SELECT "+isReplayed+" FROM "+table+" WHERE id > 0 ORDER BY id DESC LIMIT 1")
		if replayed {
			s.Warnings = append(s.Warnings, "this server is a replica, and "+statementLogWarning+" on the primary")
		}
		return err
	}
	return nil
}
