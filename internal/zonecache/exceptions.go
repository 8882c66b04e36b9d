package zonecache

import (
	"slices"

	"github.com/databucket/databucket/internal/core"
)

// An exception outlines a stored key that is not ASCII. The ASCII keys that it fits
// are not known to be absent, although a Load did not find them.
type exception struct {
	core.Outline
	expires uint32
}

// lacks reports whether a key with no entry is absent, given its owner's exceptions.
func lacks(exceptions *[]exception, key string) bool {
	if exceptions == nil || exceptions == noExceptions {
		return exceptions != nil
	}
	for _, o := range *exceptions {
		if o.Fits(key) {
			return false
		}
	}
	return true
}

// maxExceptions bounds the work of a cached miss.
const maxExceptions = 32

var (
	// noExceptions is shared by most loaded owners, and so stays in the processor's cache.
	noExceptions = new([]exception)
	// allExceptions leaves every key with no entry unknown.
	allExceptions = &[]exception{{}}
)

func withException(exceptions *[]exception, o exception) *[]exception {
	switch {
	case slices.Contains(*exceptions, o) || slices.Contains(*exceptions, exception{}):
		return exceptions
	case len(*exceptions) == maxExceptions:
		return allExceptions
	}
	return new(append(slices.Clone(*exceptions), o))
}
