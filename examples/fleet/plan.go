package main

import (
	"strconv"
	"time"
)

// A plan fixes where each client is and what it writes in each turn, so that any
// process can work out what a read must return without asking another.
type plan struct {
	DSN                                       string
	Zones, Clients, Buckets, Processes, Turns int
	Quiet                                     time.Duration

	// With Ticks, clients stay in their first zone, and the zones run game loops.
	Ticks                          bool
	Rate                           float64 // writes a second, by each client
	Duration, Delay, WatchInterval time.Duration
}

// stay is how many turns a client spends in a zone.
const stay = 20

func (p plan) zoneOf(client, turn int) int {
	return (client + 31*((turn+client/p.Zones+client)/stay)) % p.Zones
}

// In each turn, every client writes the turn's number to this bucket.
func (p plan) bucketOf(turn int) int { return turn % p.Buckets }

// valueOf returns what a bucket holds once a turn's write is made.
func (p plan) valueOf(bucket, turn int) string {
	return strconv.Itoa(max(0, turn-(turn-bucket+p.Buckets)%p.Buckets))
}

func bucketKey(bucket int) string { return "quest_flag_" + strconv.Itoa(bucket) }

// globals is how many there are. In each turn, each is set to the turn's number.
const globals = 70

func globalKey(i int) string { return "world_state_" + strconv.Itoa(i) }
