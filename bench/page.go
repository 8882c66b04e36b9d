package main

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/web"
)

// site serves a table that has so many clients, with 100 buckets and 100 records
// of each, and a global key that ends with each one's id. It returns a function
// that times a player's screen, whose address ends with the id.
func (b *bench) site(clients int) func(address string) contender {
	dsn := b.fill(clients, 0)
	db := b.bare(dsn)
	do := func(statement string) {
		_, err := db.ExecContext(b.ctx, statement)
		check(err)
	}
	for _, create := range sample.Directories {
		do(create)
	}
	do(fmt.Sprintf("INSERT INTO character_data (id, account_id, name) SELECT character_id, character_id, CONCAT('Player', character_id) FROM data_buckets WHERE `key` = '%s'", bucketKey(0)))
	a, err := admin.Dial(b.ctx, admin.Config{DSN: dsn, Timeout: time.Minute})
	check(err)
	b.cleanups = append(b.cleanups, a.Close)
	h, err := a.OpenHistory(b.ctx)
	check(err)
	check(h.Enable(b.ctx))
	do("INSERT INTO databucket_history (at, who, `key`, account_id, character_id, key_head, old_value, old_expires, new_value, new_expires) " +
		"SELECT UTC_TIMESTAMP(6), USER(), `key`, 0, character_id, NULL, '0', 0, value, 0 FROM data_buckets ORDER BY id")
	do("INSERT INTO data_buckets (`key`, value) SELECT CONCAT('lockout_', id), '1' FROM character_data")
	do("DELETE FROM data_buckets WHERE `key` = '" + bucketKey(0) + "'") // so that the global key is on the first page
	do("ANALYZE TABLE data_buckets, databucket_history")

	address, err := web.ParseURL("http://127.0.0.1")
	check(err)
	server, err := web.New(web.Config{Admin: a, URL: address, Log: slog.Default(), Now: time.Now})
	check(err)
	b.cleanups = append(b.cleanups, func() error { return server.Close(b.ctx) })
	link, err := a.Roster(time.Now).Add(b.ctx, "bench", staff.Admin)
	check(err)
	signedIn := httptest.NewRecorder()
	server.ServeHTTP(signedIn, httptest.NewRequestWithContext(b.ctx, http.MethodPost, web.SignInLink(address, link), nil))
	cookie, _, _ := strings.Cut(signedIn.Header().Get("Set-Cookie"), ";")
	return func(address string) contender {
		return repeat(func() {
			id := fmt.Sprint(1 + rand.IntN(clients))
			request, page := httptest.NewRequestWithContext(b.ctx, http.MethodGet, address+id, nil), httptest.NewRecorder()
			request.Header.Set("Cookie", cookie)
			server.ServeHTTP(page, request)
			expect(strings.Contains(page.Body.String(), ">lockout_"+id+"<") && strings.Contains(page.Body.String(), bucketKey(buckets-1)), address+id)
		})
	}
}

func (b *bench) page() {
	large, small := b.site(allClients), b.site(zoneClients)
	t := b.race(large("/player/"), small("/player/"), large("/timeline?of=player:"), small("/timeline?of=player:"))
	b.atMost(3, "a player's page, 1,000,000 buckets", "itself on 10,000", t[0], t[1])
	b.atMost(3, "a player's timeline, 1,000,000 records", "itself on 10,000", t[2], t[3])
}
