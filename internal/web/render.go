package web

import (
	"bytes"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/words"
)

//go:embed static templates
var files embed.FS

// parseTemplates gives each screen its own copy of the layout and the shared parts.
func (s *Server) parseTemplates() (map[string]*template.Template, error) {
	shared, err := template.New("layout.html").Funcs(template.FuncMap{
		"to": s.to, "count": words.Count, "comma": humanize.Comma,
		"splitAtTicks": splitAtTicks, "odd": func(i int) bool { return i%2 == 1 },
		"maxReason": func() int { return maxReason },
	}).ParseFS(files, "templates/*.html")
	if err != nil {
		return nil, err
	}
	names, err := fs.Glob(files, "templates/screens/*.html")
	if err != nil {
		return nil, err
	}
	screens := map[string]*template.Template{}
	for _, name := range names {
		screen, err := shared.Clone()
		if err == nil {
			screen, err = screen.ParseFS(files, name)
		}
		if err != nil {
			return nil, err
		}
		screens[strings.TrimSuffix(path.Base(name), ".html")] = screen
	}
	return screens, nil
}

// A frame is what a template is given.
type frame struct {
	Title, Path, Zone, Mistake string
	Member                     staff.Member
	Reloadable                 bool
	Data                       any // the screen's own
	visit                      *visit
}

func (f frame) IsAdmin() bool { return f.Member.Role >= staff.Admin }

func (f frame) MayRepair() bool { return f.Member.Role >= staff.Repairer }

// Field is what was typed.
func (f frame) Field(name string) string { return f.visit.form.Get(name) }

func (f frame) Here(pairs ...string) string { return f.visit.here(pairs...) }

func (v *visit) render(screen, title string, data any) error {
	if v.mistake != "" {
		return v.renderAs(http.StatusUnprocessableEntity, screen, title, data)
	}
	return v.renderAs(http.StatusOK, screen, title, data)
}

// renderAs sends nothing unless the whole page could be made.
func (v *visit) renderAs(status int, screen, title string, data any) error {
	var page bytes.Buffer
	f := frame{title, v.r.URL.Path, v.now.Location().String(), v.mistake, v.member, v.r.Method == http.MethodGet, data, v}
	if err := v.templates[screen].Execute(&page, f); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = v.w.Write(page.Bytes()) // the reader has gone
	return nil
}

func (v *visit) static() error {
	v.w.Header().Set("Cache-Control", "max-age=600")
	http.ServeFileFS(v.w, v.r, files, "static/"+path.Base(v.r.PathValue("file")))
	return nil
}
