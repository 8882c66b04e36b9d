package bucketfile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/databucket/databucket/internal/words"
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
	// formattedInteger is what a number format makes of a whole number: 1,250 or 30.00, $30, (30) or 3000%.
	formattedInteger = regexp.MustCompile(`^-?(\d{1,3}([.,'’\pZ]\d{3})+([.,]\d\d?)?|\d+[.,]0+)$|` +
		`^-?\p{Sc}\pZ?-?\d[\d.,\pZ]*$|^-?\d[\d.,\pZ]*[\p{Sc}%]$|^\(\p{Sc}?\d[\d.,]*\)$`)
	// numberLike has digits, signs, and only such words as numbers, dates and times have.
	numberLike = regexp.MustCompile(`(?i)^(?:[^\pL_{\[]|[aeptz]|am|pm|usd|eur|gbp|` +
		`(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(?:r?uary|ch|il|y|ust|[eo]m?ber)?|(?:mon|tues?|wed|thu|fri|sat|sun)(?:[a-z]*day)?)*$`)
)

// isPlainText reports whether a spreadsheet takes a cell for text, and leaves it as it is.
func isPlainText(text string) bool {
	switch {
	case text == "":
		return true
	case strings.ContainsAny(text[:1], "=+-@#'") || words.Tidy(text) != text:
		return false
	case strings.EqualFold(text, "true") || strings.EqualFold(text, "false"):
		return false
	}
	return !strings.ContainsFunc(text, unicode.IsDigit) || !numberLike.MatchString(text)
}

// toCell protects text from a spreadsheet.
func toCell(text string) string {
	switch {
	case strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && words.IsControl(r) }), strings.HasPrefix(text, escapedMark[len(textMark):]):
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
	if text, ok := strings.CutPrefix(cell, textMark); ok && (text == "" || !isPlainText(text)) {
		return text, true, nil
	}
	return cell, false, nil
}

// valueCell is toCell for a bucket's value. It marks empty text too, so that a
// cell with nothing in it is always one that somebody left or made empty.
func valueCell(value string) string {
	if value == "" {
		return textMark
	}
	return toCell(value)
}

// checkUnmarked refuses a value that a spreadsheet may have rewritten. was is the value before the edit, or "".
func checkUnmarked(value, was string) error {
	switch {
	case words.Tidy(value) != value:
		return fmt.Errorf("the value %.40q begins or ends with a space; remove that, or put ' before the value to keep it", value)
	case value == "" && was != "":
		return errors.New("the value's cell is empty; type ' alone to store empty text, or use delete")
	case roundedInteger.MatchString(value):
		return fmt.Errorf("a spreadsheet has rounded a long number to %.40q; type it again, with ' before it", value)
	case formattedInteger.MatchString(value) || isInteger(was) && !isInteger(value) && strings.ContainsFunc(value, unicode.IsDigit) && numberLike.MatchString(value):
		return fmt.Errorf("the value %.40q looks like a formatted number, which scripts could not count with; remove the column's number format, or put ' before it to store that text", value)
	}
	return nil
}

func isInteger(text string) bool {
	n, err := strconv.ParseInt(text, 10, 64)
	return err == nil && strconv.FormatInt(n, 10) == text
}

var (
	zeroFraction = regexp.MustCompile(`[.,]0+\D*$`)
	notOfInteger = regexp.MustCompile(`[^\d-]`)
)

// readings returns a cell, and the whole numbers that a number format may have
// made it from. Only a row's check can say which is right.
func readings(cell string) []string {
	if !formattedInteger.MatchString(cell) {
		return []string{cell}
	}
	return []string{cell, notOfInteger.ReplaceAllString(cell, ""), notOfInteger.ReplaceAllString(zeroFraction.ReplaceAllString(cell, ""), "")}
}
