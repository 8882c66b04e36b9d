package main

import (
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/words"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// result prints a command's outcome: text for people, or with --json, object.
func result[T any](a *app, text string, object T) error {
	a.progress.stop()
	if a.json {
		return bucketfile.WriteJSON(os.Stdout, object)
	}
	_, err := fmt.Println(text)
	return err
}

var count, escape = words.Count, words.Escape
