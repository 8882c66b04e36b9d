package multistate

import (
	"io"
	"io/fs"
	"log/slog"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
)

// A Map is one of the game's maps, or one instance of it. Its methods are never
// called from two goroutines at once.
type Map interface {
	// ID and InstanceID name the map. 0 is a valid ID, and the InstanceID outside instances.
	ID() uint32
	InstanceID() uint32
	Kind() MapKind
	// Zone is the scope of the map's own buckets, or the zero Scope for none.
	Zone() databucket.Scope
	// Transports and NPCs list what is on the map now. The slices are only read.
	Transports() []Object
	NPCs() []Object
}

// MapKind says what sort of place a [Map] is.
type MapKind uint8

// The kinds of map.
const (
	Outdoors MapKind = iota
	Dungeon
	Battleground
	Arena
)

// A Player is a character who is logged in. Any state may use a player, so
// during a tick its methods, and its bots', can be called from several goroutines.
type Player interface {
	// ID is the character id: the owner of its buckets, and GetGUIDLow in Lua.
	ID() uint64
	// AccountID is the owner of its account buckets.
	AccountID() uint64
	Name() string
	Level() int
	// Bots is read when the player enters a map, and by [Engine.LoadBuckets].
	Bots() []Object
}

// An Object is a bot, an NPC or a transport. It must be comparable: use a
// pointer. For scripts it is gone once its map or player no longer lists it.
type Object interface {
	// ID is a bot's id or an NPC's type id, which own their buckets, or a transport's entry.
	ID() uint32
	Name() string
}

// Mode says how many Lua states there are.
type Mode uint8

const (
	// Compatibility has one state, which loads every script and gets every event.
	Compatibility Mode = iota
	// Multistate has a state for each map, and one for the world.
	Multistate
)

// Config describes an [Engine]. Only Store and Scripts are required.
type Config struct {
	// Store is forked: the engine has its own cache and holds, and never closes this one.
	Store *databucket.Store
	// Scripts has the .lua and .ext files, as os.DirFS("lua_scripts") does.
	Scripts fs.FS
	// Libraries has .lua files that run only when they are required. The name
	// lib.shop finds lib/shop.lua, or else lib/shop/init.lua.
	Libraries fs.FS
	Mode      Mode
	// Acquire has no effect: the engine always holds its players.
	//
	// Deprecated: leave it out.
	Acquire bool
	// SkipBrokenScripts logs and leaves out a file that does not compile, at the
	// start and at each reload. Without it, such a file is an error.
	SkipBrokenScripts bool

	// Budget is how long one handler, timer or script file may run before it
	// is stopped. The default is one second. Waiting for the database does not count.
	Budget time.Duration
	// WaitBudget is how long it may wait for the database, in all its calls together.
	// The default is 30 seconds, or Budget if that is more.
	WaitBudget time.Duration
	// Workers is how many maps tick at once. The default is GOMAXPROCS; more
	// help if scripts mostly wait for the database.
	Workers int
	// Print gets the output of print, a line in each Write. The default is os.Stdout.
	Print io.Writer
	// Logger gets scripts' errors. The default is slog.Default.
	Logger *slog.Logger
	// Clock should be the one given to databucket.WithClock. It is also that of
	// os.time and os.date. The default is time.Now.
	Clock func() time.Time

	// Setup adds the game's own globals to each new Lua state, before its
	// scripts run. Several states may call it, and what it adds, at once.
	Setup func(L *lua.LState)
	// These add methods to handles, or replace ours. Argument 1 is the handle,
	// whose object is known to be still there.
	MapMethods    map[string]func(L *lua.LState, m Map) int
	PlayerMethods map[string]func(L *lua.LState, p Player) int
	ObjectMethods map[string]func(L *lua.LState, o Object) int
	// SparseTables promises that the game's own functions read scripts' tables only
	// with ForEach, Next and string keys, and store no numbered keys in them. A table
	// that is keyed by item ids then stays small and quick when it is passed to one.
	// Without this it is first spread into an array, so that RawGet finds its keys.
	SparseTables bool
}
