package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/words"
)

// A problem is an error in the reader's words, with what to do about it.
type problem struct {
	Status        int
	Title, Advice string
}

func (p problem) Error() string { return p.Advice }

func notFound(title, advice string) problem { return problem{http.StatusNotFound, title, advice} }

// mistake is for something that the reader typed, and can correct.
func mistake(format string, args ...any) problem {
	return problem{http.StatusUnprocessableEntity, "That cannot be used", sentence(fmt.Sprintf(format, args...))}
}

func asMistake(err error) (problem, bool) {
	p, ok := errors.AsType[problem](err)
	return p, ok && p.Status == http.StatusUnprocessableEntity
}

// startsWithScope is text such as "client:42 is…", which a capital would spoil.
var startsWithScope = regexp.MustCompile(`^[a-z]+:\S`)

// sentence turns an error's text into one.
func sentence(text string) string {
	text = strings.TrimSuffix(clip(text, 2*shownBytes), ".") + "."
	if startsWithScope.MatchString(text) {
		return text
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

// blameInput makes a mistake of an error that the reader can put right.
func blameInput(err error) error {
	_, refused := errors.AsType[*admin.Refusal](err)
	_, ambiguous := errors.AsType[*history.AmbiguousWriterError](err)
	if refused || ambiguous || errors.Is(err, history.ErrInvalid) || errors.Is(err, databucket.ErrInvalidKey) {
		return mistake("%s", describe(err))
	}
	return err
}

// remedies say what to do about an error, in the words of the form that can cause it.
var remedies = map[error]string{
	bucketfile.ErrNoKeyColumn:   "Add the column, or fill in “Key”",
	bucketfile.ErrNoValueColumn: "Add the column, or fill in “Value”",
	bucketfile.ErrValueUnused:   "Leave “Value” empty",
}

// describe gives an error's cause. The page's title says what was tried.
func describe(err error) string {
	if bad, ok := errors.AsType[*bucketfile.BadLines](err); ok {
		return err.Error() + ":\n" + strings.Join(bad.Lines, "\n")
	}
	for cause, remedy := range remedies {
		if errors.Is(err, cause) {
			return err.Error() + ". " + remedy
		}
	}
	if failed, ok := errors.AsType[*history.Error](err); ok {
		err = failed.Err
	}
	return words.Cause(err)
}

func databaseIsAway(err error) bool {
	_, answered := errors.AsType[*mysql.MySQLError](err)
	return sqlconn.NeverConnected(err) || errors.Is(err, context.DeadlineExceeded) || sqlconn.Unavailable(err) && !answered
}

// fail answers a request whose function returned an error.
func (v *visit) fail(err error) {
	p, explained := errors.AsType[problem](err)
	switch {
	case explained:
	case v.ctx.Err() != nil:
		return
	case databaseIsAway(err):
		p = problem{http.StatusServiceUnavailable, "The database is not answering", "The form did not get through this time. Reload in a moment to send it again. No change is applied twice."}
		if v.r.Method == http.MethodGet {
			p.Advice = "This page tries again by itself every few seconds. If it does not come back, tell your server's operator."
			v.w.Header().Set("Refresh", "5")
		}
	default:
		p = problem{http.StatusInternalServerError, "Something went wrong", "Tell your server's operator."}
		if v.member.Role != staff.Stranger {
			p.Advice = "Show this to your server's operator: " + sentence(describe(err))
		}
	}
	if !explained {
		v.Log.Error("request failed", "route", v.r.Pattern, "error", err) // a path can hold a link's secret
	}
	if err := v.renderAs(p.Status, "problem", p.Title, p); err != nil {
		http.Error(v.w, p.Title, p.Status)
	}
}
