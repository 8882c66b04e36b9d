package admin

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// A spreadsheet runs a cell such as =1+1, and rewrites one such as 007, 7.10 or
// Mar5. So a CSV cell like that gets an apostrophe before it, which makes it text.
//
// No spreadsheet keeps control characters, and a terminal would obey them. A cell
// with any but a newline is written as escapedMark and a quoted Go string.
const (
	textMark    = "'"
	escapedMark = "'escaped:"
)

var (
	// Spreadsheets show a longer integer as 1.23457E+11, and save what they show.
	shortInteger   = regexp.MustCompile(`^(0|-?[1-9]\d{0,10})$`)
	roundedInteger = regexp.MustCompile(`^-?\d([.,]\d+)?E\+\d\d$`)
	// numberLike has digits, signs, and only such words as numbers, dates and times have.
	numberLike = regexp.MustCompile(`(?i)^(?:[^\pL_{\[]|[aeptz]|am|pm|usd|eur|gbp|` +
		`(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(?:r?uary|ch|il|y|ust|[eo]m?ber)?|(?:mon|tues?|wed|thu|fri|sat|sun)(?:[a-z]*day)?)*$`)
)

// IsControl reports a character that a terminal would obey and not show.
func IsControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// isPlainText reports whether a spreadsheet takes a cell for text, and leaves it as it is.
func isPlainText(text string) bool {
	switch {
	case text == "":
		return true
	case strings.ContainsAny(text[:1], "=+-@#'") || tidy(text) != text:
		return false
	case strings.EqualFold(text, "true") || strings.EqualFold(text, "false"):
		return false
	}
	return !strings.ContainsFunc(text, unicode.IsDigit) || !numberLike.MatchString(text)
}

// toCell protects text from a spreadsheet.
func toCell(text string) string {
	switch {
	case strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && IsControl(r) }), strings.HasPrefix(text, escapedMark[len(textMark):]):
		return escapedMark + strconv.Quote(text)
	case shortInteger.MatchString(text) || isPlainText(text):
		return text
	}
	return textMark + text
}

// fromCell is the inverse of toCell. The apostrophe of ordinary text, as in 'tis, is no mark and stays.
func fromCell(cell string) (text string, marked bool, err error) {
	if quoted, ok := strings.CutPrefix(cell, escapedMark); ok {
		if text, err = strconv.Unquote(quoted); err != nil {
			return "", true, errors.New("what follows " + escapedMark + " must be in double quotes, with \\ before each special character")
		}
		return text, true, nil
	}
	if text, ok := strings.CutPrefix(cell, textMark); ok && !isPlainText(text) {
		return text, true, nil
	}
	return cell, false, nil
}
