package admin

import (
	"database/sql"
	"unicode/utf8"

	"github.com/databucket/databucket/internal/words"
)

// accents looks for JSON rows that a C++ zone would wipe. It sets no character
// set, so it may get latin1. Then it cannot parse a row that has an accent from
// a UTF-8 connection, reads every path as empty, and erases them at its next write.
func (e *examination) accents() error {
	const check = "latin1"
	// Text that came through latin1 is still UTF-8 when it goes back that way.
	var atRisk Sample
	var garbled int64
	err := e.db.Stream(e.ctx, func(rows *sql.Rows) (bool, error) {
		var key, asLatin1 string
		var isJSON bool
		err := rows.Scan(&key, &asLatin1, &isJSON)
		if utf8.ValidString(asLatin1) && utf8.RuneCountInString(asLatin1) < len(asLatin1) {
			garbled++
		} else if isJSON {
			atRisk.Add(key)
		}
		return true, err
	}, "SELECT COALESCE(`key`, ''), CAST(CONVERT(value USING latin1) AS BINARY), value LIKE '{%' FROM data_buckets"+
		" WHERE LENGTH(CONVERT(value USING utf8mb4)) > CHAR_LENGTH(CONVERT(value USING utf8mb4)) AND NOT "+isExpired)
	if err != nil {
		return err
	}
	sign, err := e.signOfLatin1()
	if garbled > 0 {
		sign = words.Count(garbled, "value") + " came through a latin1 connection"
	}
	const danger = "a C++ zone on a latin1 connection would wipe "
	const remedy = "make the C++ zones connect with utf8mb4, or else give every DSN ?charset=latin1; then write those rows again"
	risked := atRisk.Describe("of JSON with accents")
	switch {
	case sign != "" && atRisk.N > 0:
		e.report(check, sign+", and "+danger+risked, true, remedy)
	case atRisk.N > 0:
		e.note(check, "nothing shows that it is used, but "+danger+risked)
	case sign != "" && e.server.Charset != "latin1":
		e.note(check, sign+", and "+danger+"a JSON row into which we wrote an accent; if they use it, give every DSN ?charset=latin1")
	default:
		e.report(check, "no JSON row is at risk", false, "")
	}
	return err
}

// signOfLatin1 says why the C++ zones may be on latin1, or returns "".
func (e *examination) signOfLatin1() (string, error) {
	// Only MySQL shows other sessions' settings, and only to some accounts. So a failure means nothing.
	others, _ := number(e.ctx, e.db, "SELECT COUNT(*) FROM performance_schema.variables_by_thread JOIN performance_schema.threads USING (thread_id)"+
		" WHERE variable_name = 'character_set_client' AND variable_value = 'latin1' AND processlist_db = DATABASE()")
	defaults, err := number(e.ctx, e.db, "SELECT 'latin1' IN (@@global.character_set_client, @@global.character_set_server) OR @@global.init_connect LIKE '%latin1%'")
	switch {
	case others > 0 && e.server.Charset != "latin1":
		return words.Count(others, "session") + " of this database use latin1", err
	case defaults > 0:
		return "the server's default is latin1", err
	case e.columns["value"].Charset == "latin1":
		return "the table is latin1", err
	}
	return "", err
}
