// Package databucket keeps small persistent values, such as quest flags,
// cooldowns and counters, in the data_buckets table of a MySQL or MariaDB
// database, which it can share with running EQEmu servers.
//
// A [Store] is one zone's view of the table. A client or bot is in one zone at
// a time, so that zone loads its buckets with [Store.Load], answers hits and
// misses from memory, and drops them with [Store.Unload]. Global, NPC and
// account buckets can change anywhere, so they always go to the database.
// Zones never message each other.
//
// # The guarantee
//
// A write that returned nil is committed. A store sees its own writes at once.
// It sees anyone else's at once in uncached scopes, and in cached scopes after
// the next Load or refresh.
//
// Its edges:
//   - Without [Store.Enter] or [Store.Acquire], a late write from a client's last
//     zone is kept, and arrives like anyone else's.
//   - A C++ zone overwrites whole rows from its own cache, so the atomic
//     operations are atomic among databucket writers only.
//   - A write that returned [ErrUnknownOutcome] may land after a later one.
//
// That is about [Store] and [Tx]. A [Queue] never waits for the database, and so
// promises less: nil from it means accepted, and not yet committed. A [Session] is
// one player's visit to a zone, with a hold and a queue of that kind.
//
// # Keys
//
// Keys are equal when the table's collation says so, which in EQEmu's tables
// means that case is ignored. A dot nests: "pop.flags.air" is a path in the
// JSON object stored under "pop". [Literal] turns that off.
package databucket
