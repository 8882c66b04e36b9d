package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/bucketfile"
)

const overwriteHelp = "replace buckets that exist"

func (a *app) importFile() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Store the buckets of an export or a spreadsheet; FILE - is standard input",
		Long: "Store the buckets of an export or a spreadsheet; FILE - is standard input. The whole file is\n" +
			"checked before anything is written. Its keys are taken as they stand: a dot does not nest.\n" +
			"Of a file from `list --csv`, only the edited rows are written, and only where the bucket has not changed since.",
		Example: "  databucket import all.jsonl --scope client:Soandso --replace --dry-run\n" +
			"  databucket import all.jsonl --scope client:42 --key epic --as client:43\n  gunzip < one.jsonl.gz | databucket import - --overwrite\n" +
			"  databucket import raid.csv --key vt_key --value 1 --reason 'raid of 12 May'",
		Args: takes(1, 1),
	}
	flags, o := cmd.Flags(), admin.ImportOptions{Force: true}
	flags.BoolVar(&o.Overwrite, "overwrite", false, overwriteHelp)
	scope := flags.String("scope", "", "only the buckets of this scope, which may be client:* or player:NAME")
	addTextFlag(cmd, &o.Key, "key", "only the rows with this `KEY`; in CSV with no key column, the key of every row")
	value := flags.String("value", "", "in CSV with no value column, the value of every row")
	as := flags.String("as", "", "store one owner's buckets under this scope, or one player's under player:NAME")
	flags.BoolVar(&o.Replace, "replace", false, "ask, and leave each owner in the file with exactly the file's buckets")
	flags.BoolVar(&o.CSV, "csv", false, "the file is CSV, as FILE.csv and --value imply")
	a.addPlayerFlags(cmd)
	a.addChangeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx, path := cmd.Context(), args[0]
		if flags.Changed("value") {
			o.Value = value
		}
		if !flags.Changed("csv") {
			o.CSV = hasCSVExtension(path) || o.Value != nil
		}
		if err = a.connect(cmd); err == nil && flags.Changed("scope") {
			o.Only, err = a.resolve(ctx, *scope)
		}
		if err == nil && flags.Changed("as") {
			if o.As, err = a.resolve(ctx, *as); err == nil && o.As == (admin.Target{}) {
				err = errors.New("--as needs one owner or player")
			}
		}
		if err = cmp.Or(err, a.checkPlayerFlags(o.Only, o.As)); err != nil {
			return err
		}
		j := storing([]string{filepath.Base(path)}, "imported", o.Overwrite)
		if o.Replace {
			j = replacing(j.args)
		}
		j.target, j.plan = choosing(o.Only, o.Key), func(t admin.Target, progress admin.Progress) (plan *admin.Plan, err error) {
			o.Only = t
			err = readFile(ctx, path, func(r io.Reader) (err error) {
				plan, err = a.admin.PlanImport(ctx, r, o, progress)
				return err
			})
			if err != nil {
				return nil, fmt.Errorf("nothing was imported: %w%s", err, importRemedy(err))
			}
			plan.Warnings = append(plan.Warnings, importWarnings(plan, o)...)
			return plan, nil
		}
		return a.carryOut(cmd, j)
	}
	return cmd
}

func importRemedy(err error) string {
	switch {
	case errors.Is(err, bucketfile.ErrNotCSV):
		return "; give --csv=false, or name it FILE.jsonl"
	case errors.Is(err, bucketfile.ErrNoKeyColumn):
		return "; add the column, or give --key"
	case errors.Is(err, bucketfile.ErrNoValueColumn):
		return "; add the column, or give --value"
	case errors.Is(err, bucketfile.ErrValueUnused):
		return "; leave out --value"
	}
	return ""
}

func importWarnings(p *admin.Plan, o admin.ImportOptions) (warnings []string) {
	if p.Dotted > 0 {
		warnings = append(warnings, count(p.Dotted, "key")+" with a dot will be stored as written, not nested; read such a key with --literal")
	}
	if p.HasWas && o.Overwrite {
		warnings = append(warnings, "the file has a was column, which decides what is overwritten")
	}
	if p.Overwritten > 0 && !o.Replace {
		warnings = append(warnings, "this overwrites "+count(p.Overwritten, "live bucket")+", also any that players have changed since the file was written; "+
			"to write only your edits, edit a file from `list --csv`")
	}
	return warnings
}

// storing returns the job of an import or a copy, which lacks only its plan.
func storing(args []string, done string, overwrite bool) job {
	return job{
		args: args, asks: ifOverwrite, done: done, noun: "conflict",
		action: func(p *admin.Plan) string { return "write " + p.Writes.Describe("") },
		outcome: func(p *admin.Plan, done admin.Result) (string, counts) {
			text := "wrote " + count(done.Written, "bucket")
			switch n := done.Unchanged + p.Existing; {
			case n == 0:
			case overwrite || p.HasWas:
				text += "; " + humanize.Comma(n) + " had that value already"
			default:
				text += "; left alone " + humanize.Comma(n) + " that existed (see --overwrite)"
			}
			if p.Unedited > 0 {
				text += "; skipped " + count(p.Unedited, "unedited row")
			}
			if p.Expired > 0 {
				text += "; skipped " + humanize.Comma(p.Expired) + " that had expired"
			}
			return text, counts{"written": done.Written, "unchanged": done.Unchanged + p.Existing + p.Unedited, "expired": p.Expired}.withLeft(done)
		},
	}
}

func replacing(args []string) job {
	return job{
		args: args, done: "imported",
		action: func(p *admin.Plan) string {
			return fmt.Sprintf("write %s and delete %s of %s", p.Writes.Describe(""), p.Deletes.Describe(""), count(p.Owners, "owner"))
		},
		outcome: func(p *admin.Plan, done admin.Result) (string, counts) {
			return fmt.Sprintf("wrote %s and deleted %s of %s", count(done.Written, "bucket"), count(done.Deleted, "bucket"), count(p.Owners, "owner")),
				counts{"written": done.Written, "deleted": done.Deleted}.withLeft(done)
		},
	}
}
