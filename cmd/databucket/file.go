package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/bucketfile"
)

func hasCSVExtension(path string) bool { return strings.EqualFold(filepath.Ext(path), ".csv") }

// addOutputFlags adds --csv and -o. What it returns calls write with the file that they choose, and a.csv set.
func (a *app) addOutputFlags(cmd *cobra.Command) func(write func(*os.File) error) error {
	cmd.Flags().BoolVar(&a.csv, "csv", false, "print CSV with a header, for a spreadsheet")
	path := cmd.Flags().StringP("output", "o", "-", "write this file completely, or else not at all; FILE.csv implies --csv")
	return func(write func(*os.File) error) error {
		if a.csv && a.json {
			return errors.New("give --csv or --json, not both")
		}
		marked := func(file *os.File) error {
			// Excel needs the mark to read UTF-8, and a program at the end of a pipe does not expect it.
			if info, err := file.Stat(); a.csv && err == nil && info.Mode().IsRegular() && info.Size() == 0 {
				if _, err := file.WriteString(bucketfile.BOM); err != nil {
					return err
				}
			}
			return write(file)
		}
		if *path == "-" {
			return marked(os.Stdout)
		}
		if hasCSVExtension(*path) && a.json {
			return errors.New("import reads FILE.csv as CSV; give --json a name such as FILE.jsonl")
		}
		a.csv = a.csv || hasCSVExtension(*path) && !cmd.Flags().Changed("csv")
		if err := writeWhole(*path, marked); err != nil {
			return fmt.Errorf("%q was not written: %w", *path, err)
		}
		return nil
	}
}

// writeWhole writes under another name, so that path never has half a file.
func writeWhole(path string, write func(*os.File) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); path == "" || err == nil && !info.Mode().IsRegular() {
		return errors.New("it is no plain file")
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".incomplete-")
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// readFile calls read with a FILE argument, of which - is standard input.
func readFile(ctx context.Context, path string, read func(io.Reader) error) error {
	if path == "-" {
		return read(interruptible(ctx, os.Stdin))
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it was only read
	return read(interruptible(ctx, file))
}
