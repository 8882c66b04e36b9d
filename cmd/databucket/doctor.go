package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/bucketfile"
)

const checkHelp = "exit with status 2 if there is a problem, for cron"

func (a *app) doctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Look for problems, and give the remedy of each; changes nothing",
		Long:    "Look for problems in a table of any era, and give the remedy of each. It changes nothing.\nWithout --check, the exit status is 0 whatever it finds.",
		Example: "  databucket doctor\n  databucket doctor --check --json",
		Args:    takes(0, 0),
	}
	check := cmd.Flags().Bool("check", false, checkHelp)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := a.connect(cmd); err != nil {
			return err
		}
		a.progress.start("examining", nil)
		findings, err := a.admin.Doctor(cmd.Context())
		a.progress.stop()
		if err != nil {
			return err
		}
		t, problems := new(table), int64(0)
		for _, f := range findings {
			switch {
			case a.json:
				err = errors.Join(err, bucketfile.WriteJSON(os.Stdout, f))
			case f.Warning:
				err = errors.Join(err, t.row("note", f.Check, f.Found))
			case f.OK:
				err = errors.Join(err, t.row("ok", f.Check, f.Found))
			default:
				err = errors.Join(err, t.row("PROBLEM", f.Check, f.Found), t.row("", "", "remedy: "+f.Remedy))
			}
			if !f.OK {
				problems++
			}
		}
		if err = errors.Join(err, t.flush()); err != nil || !*check || problems == 0 {
			return err
		}
		return fmt.Errorf("found %s", count(problems, "problem"))
	}
	return cmd
}
