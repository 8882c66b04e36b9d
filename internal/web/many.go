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
	"github.com/databucket/databucket/internal/words"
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
	edit := admin.Edit{Key: v.text("key"), Nested: true}
	verb := "Delete"
	var err error
	if v.text("delete") == "" {
		verb, edit.New = "Set", history.State{Exists: true, Value: typedValue("", v.form.Get("value"))}
		edit.New.Expires, edit.KeepExpiry, err = v.expiry()
	}
	switch {
	case err != nil:
	case edit.Key == "":
		err = mistake("Give the key.")
	case edit.New.Exists == (v.text("value") == ""):
		err = mistake("Either give a value, or tick “Delete”.")
	case edit.New.Exists:
		err = checkNewKey(edit.Key, true)
	}
	if err != nil {
		return v.refuse(v.showMany, err)
	}
	names, err := v.Admin.FindCharacters(v.ctx, v.form.Get("names"), maxNames)
	if err != nil {
		return v.refuse(v.showMany, blameInput(err))
	}
	notes := nameNotes(names)
	if len(names.Found) == 0 {
		return v.refuse(v.showMany, mistake("%s", strings.Join(notes, "\n")))
	}
	clients := make([]databucket.Scope, len(names.Found))
	edits := make([]admin.Edit, len(names.Found))
	for i, found := range names.Found {
		clients[i], edits[i], edits[i].Scope = found.Scope, edit, found.Scope
	}
	if strings.Contains(edit.Key, "{id}") { // the preview's rows have no names, since they are global
		notes = append(notes, idNote(names.Found)...)
	}
	a := v.Admin
	return v.propose(proposal{title: verb + " " + edit.Key + " for " + words.Count(int64(len(edits)), "player"), words: writing, notes: notes, form: v.showMany,
		plan: func(ctx context.Context, _ admin.Progress) (*admin.Plan, error) {
			if admin.IsKeyPattern(edit.Key) {
				return a.PlanGrant(ctx, edit, clients...)
			}
			return a.PlanEdits(ctx, edits...)
		}})
}

func idNote(found []admin.NamedOwner) []string {
	var named []string
	for _, o := range found {
		if o.Name != "" {
			named = append(named, fmt.Sprint(o.Name, " is ", o.Scope.ID()))
		}
	}
	if named == nil {
		return nil
	}
	return []string{"In the keys, " + someOf(named, pageRows) + "."}
}

// nameNotes name all that is amiss with a pasted list. A name that is there twice may stand in for one that is missing.
func nameNotes(names admin.Names) (notes []string) {
	note := func(what string, list []string) {
		if len(list) > 0 {
			notes = append(notes, what+": “"+strings.Join(list, "”, “")+"”.")
		}
	}
	note("Left out, because there is no such character", names.Unknown)
	note("Left out, because several characters have the name; give the id", names.Ambiguous)
	note("In the list more than once, and taken once", names.Repeated)
	return notes
}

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
	if err := checkNewKey(v.text("key"), false); err != nil {
		return v.refuse(v.showMany, err)
	}
	a, options := v.Admin, admin.ImportOptions{CSV: true, Key: v.text("key"), Overwrite: v.text("overwrite") != "", MaxRows: maxRows}
	if value := v.text("value"); value != "" {
		options.Value = &value
	}
	return v.propose(proposal{title: "Import " + clip(header.Filename, 100), words: writing, form: v.showMany,
		plan: func(ctx context.Context, progress admin.Progress) (*admin.Plan, error) {
			return a.PlanImport(ctx, bytes.NewReader(content), options, progress)
		}})
}
