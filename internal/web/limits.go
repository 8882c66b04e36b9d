package web

import "time"

// The page's limits. docs/page.md states them.
const (
	pageRows    = 100 // of a list or a preview
	spanRows    = 500 // of a span, whose changes are ticked off one by one
	searchRows  = 20  // of each kind
	homeRows    = 5   // of activity, besides all that stands out
	topRows     = 10
	treeNodes   = 500 // of one JSON value; the branches past that are shown as text
	treeDepth   = 8
	shownPaths  = 20      // of one change
	shownBytes  = 1000    // of a value in a list
	maxTicks    = 1000    // changes that one form picks or spares
	maxNames    = 1000    // that are pasted
	maxRows     = 100_000 // of one change
	maxReason   = 200     // characters
	maxForm     = 1 << 20
	maxUpload   = 10 << 20
	maxPreviews = 20 // of each member
	// A change is forgotten this long after its preview, or its end.
	changeLifetime = time.Hour
)
