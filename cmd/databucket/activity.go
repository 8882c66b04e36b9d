package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/when"
)

func (a *app) activity() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "activity",
		Short: "Sum up the last hour by key and writer, and mark what stands out",
		Long: "Sum up the last hour by key and writer, beside what is usual at this time of day. It marks doublings, deletions,\n" +
			"changes or a net amount of four times the most on any of the last seven days, and an owner who gains\n" +
			"30 times as much as the average earner. Operations are listed, and never marked.",
		Example: "  databucket history activity\n  databucket history activity --since 15m --check",
		Args:    takes(0, 0),
	}
	cmd.Flags().String("since", "", "in place of the last hour, all after this time: "+when.Help)
	check := cmd.Flags().Bool("check", false, "end with exit status 2 if anything is marked, for cron")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		h, err := a.connectHistory(cmd)
		if err != nil {
			return err
		}
		now, err := h.Now(ctx)
		if err != nil {
			return err
		}
		since, err := a.instant(cmd, "since", now)
		if err == nil && !since.Before(now) {
			err = errors.New("--since is in the future, by the database's clock")
		}
		if err != nil {
			return err
		}
		a.progress.start("reading", nil)
		survey, err := h.Survey(ctx, since)
		if a.progress.stop(); err != nil {
			return err
		}
		return a.printSurvey(survey, *check)
	}
	return cmd
}

func (a *app) printSurvey(survey history.Survey, check bool) error {
	t := &table{header: []string{"", "SCOPE", "KEY", "WRITER", "CHANGES", "USUAL", "OWNERS", "NET", "USUAL"}}
	var marked []history.Item
	for _, item := range survey.Items {
		if len(item.Findings) > 0 {
			marked = append(marked, item)
		}
		if err := a.printItem(t, item, survey.Days > 0); err != nil {
			return err
		}
	}
	if err := t.flush(); err != nil {
		return err
	}
	for i := 0; i < len(marked) && !a.json; i++ {
		for _, f := range marked[i].Findings {
			text := fmt.Sprintf("! %s by %s: %s", cmp.Or(marked[i].Key, manyKeys), marked[i].Writer, f)
			if _, err := fmt.Printf("\n%s\n  %s\n", escape(text), escape(logLine(f.Filter))); err != nil {
				return err
			}
		}
	}
	if len(survey.Items) == 0 {
		a.progress.note("nothing was changed")
	}
	switch {
	case survey.Days == 0:
		a.progress.note("there is too little history to know what is usual, so nothing is marked; that needs this time of an earlier day")
	case check && len(marked) > 0:
		return fmt.Errorf("marked %s", count(int64(len(marked)), "line"))
	}
	return nil
}

const manyKeys = "(many keys)"

// An activityLine is a history.Item in JSON.
type activityLine struct {
	Scope        string        `json:"scope"`
	Key          string        `json:"key"`
	Writer       string        `json:"writer"`
	Operation    int64         `json:"operation,omitempty"`
	Changes      int64         `json:"changes"`
	Owners       int64         `json:"owners"`
	Net          float64       `json:"net"`
	UsualChanges *float64      `json:"usual_changes"` // nil with too little history
	UsualNet     *float64      `json:"usual_net"`
	Marked       bool          `json:"marked"`
	Findings     []findingLine `json:"findings,omitempty"`
}

type findingLine struct {
	Measure string  `json:"measure"`
	Value   float64 `json:"value"`
	Usual   float64 `json:"usual"`
	Text    string  `json:"text"`
	Log     string  `json:"log"`
}

func (a *app) printItem(t *table, item history.Item, usualIsKnown bool) error {
	line := activityLine{Scope: scopeOf(item.Filter), Key: item.Key, Writer: item.Writer, Operation: item.Operation,
		Changes: item.Changes, Owners: item.Owners, Net: item.Net, Marked: len(item.Findings) > 0}
	if usualIsKnown {
		line.UsualChanges, line.UsualNet = new(whole(item.UsualChanges)), new(whole(item.UsualNet))
	}
	for _, f := range item.Findings {
		line.Findings = append(line.Findings, findingLine{f.Measure.String(), f.Value, whole(f.Usual), f.String(), logLine(f.Filter)})
	}
	if a.json {
		return bucketfile.WriteJSON(os.Stdout, line)
	}
	var mark string
	if line.Marked {
		mark = "!"
	}
	if item.Operation != 0 {
		line.Writer += fmt.Sprint(", operation ", item.Operation)
	}
	usual := func(n *float64) string {
		if n == nil {
			return "?"
		}
		return humanize.Commaf(*n)
	}
	return t.row(mark, line.Scope, cmp.Or(line.Key, manyKeys), line.Writer, humanize.Comma(line.Changes), usual(line.UsualChanges),
		humanize.Comma(line.Owners), humanize.Commaf(line.Net), usual(line.UsualNet))
}

// whole rounds, and never gives -0.
func whole(n float64) float64 { return math.Floor(n + .5) }

func scopeOf(f history.Filter) string {
	switch {
	case f.Scope != (databucket.Scope{}):
		return f.Scope.String()
	case f.Kind == databucket.KindGlobal:
		return "global"
	case f.Kind != 0:
		return f.Kind.String() + ":*"
	}
	return "*"
}

// logLine is the command that shows a filter's records. undo takes the same words.
func logLine(f history.Filter) string {
	line := "databucket log " + shellWord(scopeOf(f))
	if f.Key != "" {
		line += " --key " + shellWord(f.Key)
	}
	return line + " --who " + shellWord(f.Who) + " --since " + when.Exact(f.Since) + " --until " + when.Exact(f.Until)
}

var plainWord = regexp.MustCompile(`^[\w.:@/-]+$`)

// shellWord quotes text for a POSIX shell. Players can choose parts of keys, and the line is meant to be pasted.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
