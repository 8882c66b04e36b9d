package web

import (
	"regexp"
	"strings"
)

// asTyped returns text as it comes back from a browser's text area, if nobody touches it, with plain line ends.
func asTyped(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "\uFFFD").Replace(string([]rune(text)))
}

// withLineEndsOf is asTyped, but with CR LF if an old value had that.
func withLineEndsOf(old, typed string) string {
	if strings.Contains(old, "\r\n") {
		return strings.ReplaceAll(asTyped(typed), "\n", "\r\n")
	}
	return asTyped(typed)
}

// typedValue is what to store for text that was typed over an old value. White space at
// its ends is dropped, unless the old value had some: it comes with a paste or a press
// of Enter, no preview can show it, and with it "50" is no number to the game.
func typedValue(old, typed string) string {
	if strings.TrimSpace(old) == old {
		typed = strings.TrimSpace(typed)
	}
	if asTyped(typed) == asTyped(old) {
		return old
	}
	return withLineEndsOf(old, typed)
}

var placeholder = regexp.MustCompile(`\{ *\pL[\pL_ ]*\}`)

// checkNewKey refuses a typed key that would be stored with a placeholder in it, such
// as {ID} or the {n} of the activity. If it is a pattern, its {id} or {name} is filled in.
func checkNewKey(key string, isPattern bool) error {
	row, path, _ := strings.Cut(key, ".")
	if isPattern {
		row = strings.NewReplacer("{id}", "", "{name}", "").Replace(row)
	}
	if found := placeholder.FindString(row + "." + path); found != "" {
		return mistake("Nothing would be put in place of %s here. Only {id} and {name} are filled in, before any dot, for pasted names and for all holders.", found)
	}
	return nil
}
