package main

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
)

//go:embed scripts
var ownScripts embed.FS

// openFolders sets the Config's Scripts and Libraries.
func (o *options) openFolders() error {
	var folders []fs.FileInfo
	for _, given := range []struct{ flag, dir string }{{"-lib", o.libraries}, {"-test", o.tests}, {"-scripts", o.scripts}} {
		if given.dir == "" {
			continue
		}
		info, err := os.Stat(given.dir)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", given.flag, err)
		case !info.IsDir():
			return fmt.Errorf("%s: %s is a file, not a folder", given.flag, given.dir)
		case isAmong(folders, info):
			return fmt.Errorf("%s: -scripts, -lib and -test each need a folder of their own, though it may be inside another", given.flag)
		}
		folders = append(folders, info)
	}
	o.config.Scripts, _ = fs.Sub(ownScripts, "scripts") // the name is valid
	if o.scripts != "" {
		o.config.Scripts = folderWithout{os.DirFS(o.scripts), folders}
	}
	if o.libraries != "" {
		o.config.Libraries = os.DirFS(o.libraries)
	}
	o.folders = folders
	return nil
}

func isAmong(folders []fs.FileInfo, info fs.FileInfo) bool {
	return slices.ContainsFunc(folders, func(other fs.FileInfo) bool { return os.SameFile(info, other) })
}

// A folderWithout leaves out some folders below it, so that libraries and tests
// that lie among the scripts do not run as scripts.
type folderWithout struct {
	fs.FS
	hidden []fs.FileInfo
}

func (f folderWithout) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(f.FS, name)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		info, err := fs.Stat(f.FS, path.Join(name, entry.Name()))
		return err == nil && isAmong(f.hidden, info)
	}), err
}
