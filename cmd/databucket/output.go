package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// escape spells out such characters, and bytes that are not UTF-8, as Go does.
func escape(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if admin.IsControl(r) || r == utf8.RuneError && size == 1 {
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
		if r != '\n' && admin.IsControl(r) {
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

// A record is one line of an export.
type record struct {
	Scope   string `json:"scope"`
	Key     string `json:"key"`
	Value   string `json:"value"`
	Expires int64  `json:"expires"`
	Name    string `json:"name,omitempty"` // with --names
}

func writeRecord(w io.Writer, b databucket.Bucket, name string) error {
	if err := admin.CheckUTF8(b); err != nil {
		return err
	}
	return writeJSON(w, record{Scope: b.Scope.String(), Key: b.Key, Value: b.Value, Expires: admin.UnixExpiry(b.Expires), Name: name})
}

var count = admin.Count
