// Package webtest lets tests set the page up as the manual says.
package webtest

import (
	"context"
	"crypto/rand"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/internal/testkit"
)

// A Manual is the text of one page of docs.
type Manual string

// ReadManual takes the path of such a page.
func ReadManual(tb testing.TB, path string) Manual {
	tb.Helper()
	text, err := os.ReadFile(path)
	testkit.Must(tb, err)
	return Manual(text)
}

// Block returns the first block of code in a language.
func (m Manual) Block(tb testing.TB, language string) string {
	tb.Helper()
	_, rest, found := strings.Cut(string(m), "```"+language+"\n")
	if !found {
		tb.Fatalf("the manual has no block of %s", language)
	}
	block, _, _ := strings.Cut(rest, "```")
	return block
}

var grant = regexp.MustCompile(`(?m)^GRANT (.+?) +ON (\w+) +TO page;`)

// Account makes a database user with only the manual's grants, on those of its
// tables that exist. It returns that user's DSN.
func (m Manual) Account(tb testing.TB, db testkit.DB) string {
	tb.Helper()
	config, err := mysql.ParseDSN(db.DSN)
	testkit.Must(tb, err)
	config.User, config.Passwd = "page_"+rand.Text()[:12], rand.Text()
	db.Do("CREATE USER ?@'%' IDENTIFIED BY ?", config.User, config.Passwd)
	tb.Cleanup(func() {
		_, err := db.ExecContext(context.WithoutCancel(tb.Context()), "DROP USER ?@'%'", config.User)
		testkit.Must(tb, err)
	})
	for _, line := range grant.FindAllStringSubmatch(string(m), -1) {
		if privileges, table := line[1], line[2]; db.Text("SHOW TABLES LIKE '"+table+"'") != "" {
			db.Do("GRANT "+privileges+" ON "+table+" TO ?@'%'", config.User)
		}
	}
	return config.FormatDSN()
}
