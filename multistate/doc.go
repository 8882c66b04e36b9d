// Package multistate runs a game's Lua scripts in one state for each map and
// instance, beside a world state, so that maps update in parallel with no lock
// between them. Scripts share data through buckets and messages. Its events
// and functions are those of Eluna, and its bucket calls those of EQEmu.
//
// The game supplies a [Map] and a [Player] type, and drives an [Engine] from
// its world loop. docs/hosts.md is the guide. docs/scripts.md says what scripts
// can call, and databucket.d.lua describes those calls to an editor.
//
// It is a host for trusted scripts only. They can use files and run programs,
// and their memory has no limit. Importing it lowers gopher-lua's MaxArrayIndex
// for the whole process, so that one store to a table cannot take gigabytes, and
// replaces four of its instructions, which act as before in other Lua states.
package multistate
