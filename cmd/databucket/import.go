package main

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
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
	as := flags.String("as", "", "store one owner's buckets under this scope")
	flags.BoolVar(&o.Replace, "replace", false, "ask, and leave each owner in the file with exactly the file's buckets")
	flags.BoolVar(&o.CSV, "csv", false, "the file is CSV, as FILE.csv and --value imply")
	a.addPlayerKeys(cmd)
	a.addDryRun(cmd)
	a.addLabelFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !flags.Changed("scope") {
			*scope = "*"
		}
		if flags.Changed("value") {
			o.Value = value
		}
		o.Only, err = a.connectTarget(cmd, []string{*scope})
		if err == nil && flags.Changed("as") {
			o.As, err = a.connectScope(cmd, *as)
		}
		if err != nil {
			return err
		}
		var plan *admin.Plan
		err = readFile(cmd.Context(), args[0], func(r io.Reader) (err error) {
			progress, buffered := a.progress.stages("checking"), bufio.NewReader(r)
			if !flags.Changed("csv") && (hasCSVExtension(args[0]) || o.Value != nil) {
				// An earlier release's export -o FILE.csv wrote JSON.
				start, _ := buffered.Peek(1) // the next read meets its error again
				o.CSV = string(start) != "{"
			}
			plan, err = a.admin.PlanImport(cmd.Context(), buffered, o, progress)
			return err
		})
		if err != nil {
			return fmt.Errorf("nothing was imported: %w", err)
		}
		defer closePlan(plan)
		if args = []string{filepath.Base(args[0])}; o.Replace {
			return a.replace(cmd, args, plan)
		}
		if plan.Overwritten > 0 {
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("this overwrites %s, also any that players have changed since the file was written; "+
				"to write only your edits, edit a file from `list --csv`", count(plan.Overwritten, "live bucket")))
		}
		return a.store(cmd, args, plan, o.Overwrite)
	}
	return cmd
}

// store applies the plan of an import or a copy.
func (a *app) store(cmd *cobra.Command, args []string, plan *admin.Plan, overwrite bool) error {
	if err := a.introduce(plan); err != nil {
		return err
	}
	counts := struct {
		Written   int64 `json:"written"`
		Unchanged int64 `json:"unchanged"`
		Expired   int64 `json:"expired"`
		Left      int64 `json:"left,omitempty"`
	}{plan.Writes.N, plan.Unchanged + plan.Existing + plan.Unedited, plan.Expired, plan.Conflicts}
	if a.dryRun {
		action, object := "write "+plan.Writes.Describe(""), map[string]int64{"written": counts.Written, "unchanged": counts.Unchanged, "expired": counts.Expired}
		if counts.Left > 0 {
			action, object["left"] = action+" and leave the "+count(counts.Left, "conflict")+" above", counts.Left
		}
		return a.wouldDo(action, object)
	}
	done, err := a.applyPlan(cmd, args, plan)
	if err != nil {
		return err
	}
	counts.Written, counts.Unchanged, counts.Left = done.Written, counts.Unchanged+done.Unchanged, done.Left
	text := "wrote " + count(done.Written, "bucket")
	switch n := counts.Unchanged - plan.Unedited; {
	case n == 0:
	case overwrite || plan.HasWas:
		text += "; " + humanize.Comma(n) + " had that value already"
	default:
		text += "; left alone " + humanize.Comma(n) + " that existed (see --overwrite)"
	}
	if plan.Unedited > 0 {
		text += "; skipped " + count(plan.Unedited, "unedited row")
	}
	if counts.Expired > 0 {
		text += "; skipped " + humanize.Comma(counts.Expired) + " that had expired"
	}
	return resultLeaving(a, text, counts, done.Left, "conflict")
}

func (a *app) replace(cmd *cobra.Command, args []string, plan *admin.Plan) error {
	if err := a.introduce(plan); err != nil {
		return err
	}
	owners := count(plan.Owners, "owner")
	action := fmt.Sprintf("write %s and delete %s of %s", plan.Writes.Describe(""), plan.Deletes.Describe(""), owners)
	if a.dryRun {
		return a.wouldDo(action, map[string]int64{"written": plan.Writes.N, "deleted": plan.Deletes.N})
	}
	if err := a.confirm(cmd.Context(), action, "imported"); err != nil {
		return err
	}
	done, err := a.applyPlan(cmd, args, plan)
	if err != nil {
		return err
	}
	return result(a, fmt.Sprintf("wrote %s and deleted %s of %s", count(done.Written, "bucket"), count(done.Deleted, "bucket"), owners),
		map[string]int64{"written": done.Written, "deleted": done.Deleted})
}
