package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/sqlconn"
)

func (v *visit) showMany() error {
	return v.render("many", "Many at once", struct {
		Upload                   bool
		MaxNames, MaxRows, MaxMB int64
	}{v.text("how") == "file", maxNames, maxRows, maxUpload >> 20})
}

func (v *visit) planMany() error {
	if v.text("how") == "file" {
		return v.planUpload()
	}
	names := splitNames(v.form.Get("names"))
	edit := admin.Edit{Key: v.text("key"), Nested: true}
	verb := "Delete"
	var err error
	if v.text("delete") == "" {
		verb, edit.New = "Set", history.State{Exists: true, Value: asTyped(v.form.Get("value"))}
		edit.New.Expires, edit.KeepExpiry, err = v.expiry()
	}
	switch {
	case err != nil:
	case len(names) == 0 || len(names) > maxNames:
		err = mistake("Give 1 to %s; this has %d. A file takes more.", admin.Count(maxNames, "name"), len(names))
	case edit.Key == "":
		err = mistake("Give the key.")
	case edit.New.Exists == (v.form.Get("value") == ""):
		err = mistake("Either give a value, or tick “Delete”.")
	}
	if err != nil {
		return v.refuse(v.showMany, err)
	}
	a := v.Admin
	return v.propose(proposal{title: verb + " " + edit.Key + " for a list of players", form: v.showMany,
		plan: func(ctx context.Context, c *change) (plan, error) {
			edits, err := editsFor(ctx, a, names, edit)
			if err != nil {
				return plan{}, err
			}
			p, err := a.PlanEdits(ctx, edits...)
			if err != nil {
				return plan{}, err
			}
			return c.bucketPlan(ctx, p)
		}})
}

// splitNames splits at line ends and commas. It splits at spaces only where there
// is no digit, or the 1 and the 60 of "1 Soandso 60" would pass for ids.
func splitNames(text string) (names []string) {
	for piece := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("\r\n,;\uFEFF", r) }) {
		if strings.ContainsAny(piece, "0123456789") {
			names = append(names, strings.TrimSpace(piece))
		} else {
			names = append(names, strings.Fields(piece)...)
		}
	}
	return names
}

// editsFor repeats an edit for each character, once. It names every unknown name together.
func editsFor(ctx context.Context, a *admin.Admin, names []string, edit admin.Edit) (edits []admin.Edit, err error) {
	var unknown []string
	var cause error
	seen := map[databucket.Scope]bool{}
	for _, name := range names {
		target, err := a.Resolve(ctx, "client:"+strings.TrimPrefix(name, "client:"))
		switch {
		case sqlconn.Unavailable(err) || ctx.Err() != nil:
			return nil, errors.Join(err, ctx.Err())
		case err != nil || !target.One():
			if unknown = append(unknown, fmt.Sprintf("%q", name)); !errors.Is(err, admin.ErrNoSuchName) {
				cause = err
			}
		case !seen[target.Scope]:
			seen[target.Scope], edit.Scope = true, target.Scope
			edits = append(edits, edit)
		}
	}
	switch {
	case cause != nil:
		return nil, cause
	case len(unknown) > 0:
		return nil, mistake("No character has these names: %s. Correct or remove them.", strings.Join(unknown, ", "))
	}
	return edits, nil
}

// inFormsWords rewords the messages of an import that name the command's flags.
var inFormsWords = strings.NewReplacer(
	"or give --key", "or fill in “Key”", "or give --value", "or fill in “Value”", "so --value would", "so “Value” would",
	"; read such a key with --literal", ". To nest, take the key column out of the file, and fill in “Key”")

func (v *visit) planUpload() error {
	file, header, err := v.r.FormFile("file")
	if errors.Is(err, http.ErrMissingFile) || errors.Is(err, http.ErrNotMultipart) {
		return v.refuse(v.showMany, mistake("Choose a CSV file."))
	}
	if err != nil {
		return err
	}
	content, err := io.ReadAll(file) // the request's own copy ends with the request
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	if len(content) > maxUpload {
		return errTooLarge
	}
	a, options := v.Admin, admin.ImportOptions{CSV: true, Key: v.text("key"), Overwrite: v.text("overwrite") != "", MaxRows: maxRows}
	if value := v.form.Get("value"); value != "" {
		options.Value = &value
	}
	return v.propose(proposal{title: "Import " + clip(header.Filename, 100), form: v.showMany,
		plan: func(ctx context.Context, c *change) (plan, error) {
			p, err := a.PlanImport(ctx, bytes.NewReader(content), options, c.progress)
			if err != nil {
				if text := inFormsWords.Replace(err.Error()); text != err.Error() {
					err = mistake("%s", text)
				}
				return plan{}, err
			}
			for i, text := range p.Warnings {
				p.Warnings[i] = inFormsWords.Replace(text)
			}
			return c.bucketPlan(ctx, p)
		}})
}
