package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// acts reports a character that a terminal would obey and not show.
func acts(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// escape spells out such characters, and bytes that are not UTF-8, as Go does.
func escape(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if acts(r) || r == utf8.RuneError && size == 1 {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		b.WriteString(char)
		text = text[size:]
	}
	return b.String()
}

// writeJSON writes one line, which is safe on a terminal too.
func writeJSON[T any](w io.Writer, object T) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(object); err != nil {
		return err
	}
	line := make([]byte, 0, buffer.Len())
	for _, r := range buffer.String() {
		if r != '\n' && acts(r) {
			line = fmt.Appendf(line, `\u%04x`, r)
		} else {
			line = utf8.AppendRune(line, r)
		}
	}
	_, err := w.Write(line)
	return err
}

// result prints a command's outcome: text for people, or with --json, object.
func result[T any](a *app, text string, object T) error {
	a.progress.stop()
	if a.json {
		return writeJSON(os.Stdout, object)
	}
	_, err := fmt.Println(text)
	return err
}

// humanExpiry gives the local time, and how far off it is.
func humanExpiry(expires, now time.Time) string {
	if expires.IsZero() {
		return "never"
	}
	left := max(0, expires.Unix()-now.Unix())
	var in string
	switch minutes := left / 60; {
	case minutes >= 24*60:
		in = fmt.Sprintf("%dd %dh", minutes/(24*60), minutes/60%24)
	case minutes >= 60:
		in = fmt.Sprintf("%dh %dm", minutes/60, minutes%60)
	default:
		in = fmt.Sprintf("%dm %ds", minutes, left%60)
	}
	return expires.Format("2006-01-02 15:04 MST") + " (in " + in + ")"
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}
