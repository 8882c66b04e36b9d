package web

import (
	"bufio"
	"fmt"
	"io"
	"net/http"

	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/scratch"
)

// A download sends its headers with its first byte, so that an early error can still be a page.
type download struct {
	w       http.ResponseWriter
	name    string
	started bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.started {
		d.started = true
		d.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		d.w.Header().Set("Content-Disposition", `attachment; filename="`+d.name+`"`)
	}
	return d.w.Write(p)
}

// whole sends nothing until all is written, and then says how long it is.
func (d *download) whole(write func(io.Writer) error) error {
	file, err := scratch.New()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // which changes nothing that was sent
	if err := write(file); err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	d.w.Header().Set("Content-Length", fmt.Sprint(size))
	_, err = io.Copy(d, io.NewSectionReader(file, 0, size))
	return err
}

// download never lets a browser take part of a list for the whole.
func (v *visit) download(name string, rows func(io.Writer) error) (err error) {
	write := func(w io.Writer) error {
		// The buffer keeps the mark back until there are rows. Without the mark, Excel takes the file for ANSI.
		buffer := bufio.NewWriter(w)
		_, _ = buffer.WriteString(bucketfile.BOM) // Flush reports any failure
		if err := rows(buffer); err != nil {
			return err
		}
		return buffer.Flush()
	}
	d := &download{w: v.w, name: name}
	if v.r.ProtoAtLeast(1, 1) {
		err = write(d)
	} else { // HTTP/1.0, which is nginx's default, has no chunks: a cut looks like the end
		err = d.whole(write)
	}
	if err != nil && d.started {
		v.Log.Error("download failed", "route", v.r.Pattern, "error", err)
		panic(http.ErrAbortHandler)
	}
	return blameInput(err)
}
