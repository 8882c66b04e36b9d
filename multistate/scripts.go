package multistate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

// A scriptSet is the compiled scripts. All states share it, and only warned changes.
type scriptSet struct {
	all    []*script            // in the order in which they run
	byName map[string][]*script // by what require may be given
	broken []error              // of the files that were left out, because they do not compile

	libraries    map[string]library // by path, less .lua
	libraryFiles map[string]bool    // their names in errors
	warned       sync.Map           // has the warnings that one state has given for all
}

type script struct {
	path, name string
	extension  bool  // a .ext file
	mapID      int64 // whose it is: a map's id, the world's, or everyState
	proto      *lua.FunctionProto
}

const everyState = -2

var mapFolder = regexp.MustCompile(`^(\d+)[^/]*/`)

// eachFile calls visit for each file that is not hidden, with its extension in
// lower case. It follows links, and returns all of visit's errors.
func eachFile(files fs.FS, visit func(name, suffix string) error) error {
	var failures []error
	var step fs.WalkDirFunc
	step = func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name != "." && strings.HasPrefix(entry.Name(), ".") { // .git, and editors' and macOS's litter
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		if entry.Type() == fs.ModeSymlink {
			if target, err := fs.Stat(files, name); err == nil && target.IsDir() {
				return fs.WalkDir(files, name, step)
			}
		}
		if !entry.IsDir() {
			failures = append(failures, visit(name, strings.ToLower(path.Ext(name))))
		}
		return nil
	}
	err := fs.WalkDir(files, ".", step)
	return errors.Join(err, errors.Join(failures...))
}

func compileScripts(files fs.FS) (*scriptSet, error) {
	set := &scriptSet{byName: map[string][]*script{}}
	err := eachFile(files, func(name, suffix string) error {
		if suffix != ".lua" && suffix != ".ext" {
			return nil
		}
		return set.add(files, name, suffix)
	})
	if err != nil {
		return nil, err
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortFunc(set.all, func(a, b *script) int {
		return cmp.Or(cmp.Compare(rank[a.extension], rank[b.extension]), strings.Compare(a.path, b.path))
	})
	return set, nil
}

// scriptAt returns nil for a path that is no script's.
func (set *scriptSet) scriptAt(file string) *script {
	for _, sc := range set.byName[strings.TrimSuffix(file, path.Ext(file))] {
		if sc.path == file {
			return sc
		}
	}
	return nil
}

func (set *scriptSet) add(files fs.FS, name, suffix string) error {
	stem := name[:len(name)-len(suffix)]
	s := &script{path: name, name: path.Base(stem), extension: suffix == ".ext", mapID: everyState}
	if m := mapFolder.FindStringSubmatch(name); m != nil {
		id, err := strconv.ParseUint(m[1], 10, 32)
		if err != nil {
			return fmt.Errorf("%s: its folder starts with a number, but %s is too large for a map id", name, m[1])
		}
		s.mapID = int64(id)
	} else if strings.HasPrefix(strings.ToLower(name), "world/") {
		s.mapID = worldAddress.mapID
	}
	content, err := fs.ReadFile(files, name)
	if err != nil {
		return err
	}
	if s.proto, err = luavm.CompileFile(content, name); err != nil {
		set.broken = append(set.broken, err)
		return nil
	}
	set.all = append(set.all, s)
	for _, alias := range slices.Compact([]string{s.name, stem, strings.ReplaceAll(stem, "/", ".")}) {
		set.byName[alias] = append(set.byName[alias], s)
	}
	return nil
}
