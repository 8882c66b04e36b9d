package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

type file struct {
	name       string // with slashes
	content    []byte
	executable bool
}

func (f file) mode() fs.FileMode {
	if f.executable {
		return 0o755
	}
	return 0o644
}

// fileTime is the date of every file, so that the same source and Go give the same checksums.
var fileTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// readFiles reads a file or a whole folder of the checkout, under a new name. It skips hidden files.
func readFiles(name, source string) (files []file, err error) {
	err = fs.WalkDir(os.DirFS("."), source, func(found string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.Contains(found, "/.") {
			return err
		}
		content, err := os.ReadFile(found)
		files = append(files, file{name: name + strings.TrimPrefix(found, source), content: content})
		return err
	})
	return files, err
}

func tarArchive(folder string, files []file) (file, error) {
	var content bytes.Buffer
	compressed := gzip.NewWriter(&content)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		header := &tar.Header{Name: path.Join(folder, f.name), Size: int64(len(f.content)), Mode: int64(f.mode()), ModTime: fileTime}
		if err := archive.WriteHeader(header); err != nil {
			return file{}, err
		}
		if _, err := archive.Write(f.content); err != nil {
			return file{}, err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return file{name: folder + ".tar.gz", content: content.Bytes()}, err
}

func zipArchive(folder string, files []file) (file, error) {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	for _, f := range files {
		header := &zip.FileHeader{Name: path.Join(folder, f.name), Method: zip.Deflate, Modified: fileTime}
		header.SetMode(f.mode())
		w, err := archive.CreateHeader(header)
		if err != nil {
			return file{}, err
		}
		if _, err := w.Write(f.content); err != nil {
			return file{}, err
		}
	}
	err := archive.Close()
	return file{name: folder + ".zip", content: content.Bytes()}, err
}
