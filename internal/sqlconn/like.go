package sqlconn

import "strings"

// HasPrefix follows a column, and takes the argument that [Prefix] makes. Its
// escape is not a backslash, whose meaning depends on sql_mode.
const HasPrefix = " LIKE ? ESCAPE '!'"

var likeEscaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")

// Prefix returns the pattern for all that starts with text, in which nothing is a wildcard.
func Prefix(text string) string { return likeEscaper.Replace(text) + "%" }
