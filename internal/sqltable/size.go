package sqltable

import (
	"iter"

	"github.com/databucket/databucket/internal/core"
)

// maxRowsPerStatement keeps a statement within the 65,535 arguments of a
// pool that does not interpolate.
const maxRowsPerStatement = 7000

// thatFit splits items into parts that each fit one statement. A part has at most
// maxItems, and its sizes add up to less than a packet.
func thatFit[T any](items []T, maxItems, packet int, size func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(items) > 0 {
			n, room := 1, packet-4096-size(items[0])
			for n < min(len(items), maxItems) && room >= size(items[n]) {
				room -= size(items[n])
				n++
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}

func (t *Table) keysThatFit(keys []core.RowKey) iter.Seq[[]core.RowKey] {
	oneScope := isOneScope(keys)
	return thatFit(keys, maxRowsPerStatement, t.Server.MaxPacket, func(k core.RowKey) int {
		if oneScope && t.Match.IsASCII(k.Key) {
			return 12 + 2*escapedSize(k.Key) // its share of a SELECT, and the key twice
		}
		return 500 + 2*escapedSize(k.Key)
	})
}

// escapedSize returns the most bytes that text can take as an SQL string.
func escapedSize(text string) int {
	size := len(text)
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '\'' || c == '"' || c == '\\' {
			size++
		}
	}
	return size
}
