package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText drops a byte-order mark, and decodes the UTF-16 that Windows saves with one.
func decodeText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// interruptible lets Ctrl-C end a read that waits on a terminal or a pipe.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}

// eachLine visits the lines that are not blank.
func eachLine(r io.Reader, visit func(number int, line []byte) error) error {
	scanner := bufio.NewScanner(decodeText(r))
	scanner.Buffer(make([]byte, 1<<16), maxLine)
	number := 1
	for ; scanner.Scan(); number++ {
		// Files that were joined have a byte-order mark at the start of each.
		line := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
		if len(line) == 0 || scanner.Err() != nil {
			continue
		}
		if err := visit(number, line); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over 1 MB; want one bucket on each line", number)
	}
	return scanner.Err()
}
