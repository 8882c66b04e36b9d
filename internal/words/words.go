// Package words tidies the text that people type, and spells text for them to read.
package words

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Count gives a number with its noun, as in "1,200 buckets".
func Count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

// Tidy drops the spaces around a word, and the invisible marks that come with
// text from a file or a chat, such as a byte-order mark.
func Tidy(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) })
}

// IsControl reports a character that a terminal would obey and not show.
func IsControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Escape spells out such characters, and bytes that are not UTF-8, as Go does.
func Escape(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if IsControl(r) || r == utf8.RuneError && size == 1 {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		b.WriteString(char)
		text = text[size:]
	}
	return b.String()
}

// Cause drops what the library puts before the cause of a refusal.
func Cause(err error) string {
	return strings.TrimPrefix(strings.ReplaceAll(err.Error(), "databucket: ", ""), "check ")
}
