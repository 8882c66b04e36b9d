package core

import (
	"strings"
	"unicode"
)

// An Outline is what we can tell of a key that is not ASCII. Whatever the collation
// makes of the rest, an ASCII key can equal it only by having its visible ASCII
// characters in order. So met_José may be met_Jose, and is surely not gold. The
// zero outline fits every key.
type Outline struct {
	visible  string // in lower case
	head     string // the ASCII that it starts with, in lower case
	foreign  bool   // it has one of ForeignLetters, and so equals no ASCII key
	headEnds bool   // and one comes straight after its head
}

// ForeignLetters are the common letters of other scripts. In no collation that a Match
// knows is any of them ignored, or equal to anything in ASCII.
var ForeignLetters = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 0x0391, Hi: 0x03A1, Stride: 1}, {Lo: 0x03A3, Hi: 0x03C9, Stride: 1}, // Greek
	{Lo: 0x0400, Hi: 0x045F, Stride: 1},                                      // Cyrillic
	{Lo: 0x05D0, Hi: 0x05EA, Stride: 1},                                      // Hebrew
	{Lo: 0x0627, Hi: 0x063A, Stride: 1}, {Lo: 0x0641, Hi: 0x064A, Stride: 1}, // Arabic
	{Lo: 0x0E01, Hi: 0x0E2E, Stride: 1},                                      // Thai
	{Lo: 0x3041, Hi: 0x3094, Stride: 1}, {Lo: 0x30A1, Hi: 0x30FA, Stride: 1}, // kana
	{Lo: 0x4E00, Hi: 0x9FA5, Stride: 1}, // Han
	{Lo: 0xAC00, Hi: 0xD7A3, Stride: 1}, // Hangul
}}

// IsUnprintable reports a character that no ASCII key has.
func IsUnprintable(r rune) bool { return r < ' ' || r > '~' }

// OutlineOf takes any key.
func (m Match) OutlineOf(key string) Outline {
	end := strings.IndexFunc(key, IsUnprintable)
	if end < 0 {
		end = len(key)
	}
	head := strings.ToLower(key[:end])
	if at := strings.IndexFunc(key, func(r rune) bool { return unicode.Is(ForeignLetters, r) }); at >= 0 && (m == Folded || m == Exact) {
		return Outline{head: head, foreign: true, headEnds: at == end}
	}
	visible := strings.Map(func(r rune) rune {
		if r == ' ' || IsUnprintable(r) {
			return -1
		}
		return r
	}, key)
	return Outline{visible: strings.ToLower(visible), head: head}
}

// Fits is false only if an ASCII key surely differs from the outlined one.
func (o Outline) Fits(key string) bool {
	rest := o.visible
	for i := 0; i < len(key) && rest != ""; i++ {
		c := key[i]
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c == rest[0] {
			rest = rest[1:]
		}
	}
	return rest == "" && !o.foreign
}

// MayStartWith is for an ASCII prefix, which the table compares character by character.
func (o Outline) MayStartWith(prefix string) bool {
	n := min(len(prefix), len(o.head))
	return strings.EqualFold(prefix[:n], o.head[:n]) && (n == len(prefix) || !o.headEnds)
}
