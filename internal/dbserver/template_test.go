package dbserver_test

import (
	"testing"

	"github.com/databucket/databucket/internal/dbserver"
	"github.com/databucket/databucket/internal/testkit"
)

// MySQL refuses to replicate between two servers with one identity.
func TestServersFromOneTemplateReplicate(t *testing.T) {
	testkit.NeedProgram(t)
	template, err := dbserver.NewTemplate(t.Context())
	testkit.Must(t, err)
	defer func() { testkit.Must(t, template.Remove()) }()
	t.Setenv("DATABUCKET_TEST_TEMPLATE", "") // so that the test puts it back
	testkit.Must(t, template.Use())
	testkit.Must(t, testkit.Pair(t).Demote(t.Context()))
}
