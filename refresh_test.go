package databucket_test

import (
	"errors"
	"regexp"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestOneOwnersTroubleStarvesNoOther(t *testing.T) {
	t.Parallel()
	db, mock, err := sqlmock.New()
	must(t, err)
	defer db.Close()
	troubled, err := databucket.New(db, databucket.WithRefreshInterval(0), databucket.WithLogger(nil))
	must(t, err)
	defer troubled.Close()
	fork := troubled.Fork()
	defer fork.Close()
	expect := func(owners string) *sqlmock.ExpectedQuery { return mock.ExpectQuery(regexp.QuoteMeta(owners)) }
	answer := func(owners string, id int, value string) {
		expect(owners).WillReturnRows(sqlmock.NewRows([]string{"id", "key", "value", "expires"}).AddRow(id, "k", value, 0))
	}
	refuse := func(owners string) {
		expect(owners).WillReturnError(&mysql.MySQLError{Number: 1969, Message: "max_statement_time exceeded"})
	}
	reachable := func() { expect("LIMIT 1").WillReturnRows(sqlmock.NewRows([]string{"id"})) }
	answer("IN (1)", 1, "old")
	answer("IN (2)", 2, "old")
	answer("bot_id IN (3)", 3, "old")
	must(t, errors.Join(troubled.Load(t.Context(), databucket.Client(1)), fork.Load(t.Context(), databucket.Client(2), databucket.Bot(3))))

	refuse("IN (1, 2)")
	reachable()
	answer("bot_id IN (3)", 3, "new")
	refuse("IN (1)")
	reachable()
	answer("IN (2)", 2, "new")
	testkit.Fails(t, troubled.RefreshFamily(t.Context()), "max_statement_time")
	// From now on the owner at fault comes last, and alone.
	answer("IN (2)", 2, "newer")
	answer("bot_id IN (3)", 3, "newer")
	refuse("IN (1)")
	testkit.Fails(t, troubled.RefreshFamily(t.Context()), "max_statement_time")
	must(t, mock.ExpectationsWereMet())

	zone{Store: troubled, t: t}.want(databucket.Client(1), "k", "old")
	zone{Store: fork, t: t}.want(databucket.Client(2), "k", "newer")
	zone{Store: fork, t: t}.want(databucket.Bot(3), "k", "newer")
	testkit.Equal(t, "failed refreshes", [2]uint64{troubled.Stats().FailedRefreshes, fork.Stats().FailedRefreshes}, [2]uint64{2, 0})
}
