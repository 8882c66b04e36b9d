package history

import (
	"regexp"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/sqlconn"
)

// anyNumber stands for a number in the Key of a [Filter]. So does {id}, as operators write it.
const anyNumber = "{n}"

var (
	numberMark = regexp.MustCompile(`\{(n|id)\}`)
	digits     = regexp.MustCompile(`[0-9]+`)
)

// asTable makes an expression for a key compare as those of data_buckets do.
func (s search) asTable(key string) string {
	charset, _, _ := strings.Cut(s.collation, "_")
	return "CONVERT(" + key + " USING " + charset + ") COLLATE " + s.collation
}

func (s search) keyIs(key string) condition {
	return s.ifSpelt(key).and(s.asTable("`key`")+" = "+s.asTable("?"), key)
}

func (s search) keyLike(pattern string) condition {
	return s.ifSpelt(pattern).and(s.asTable("`key`")+" LIKE "+s.asTable("?")+" ESCAPE '!'", pattern)
}

// keyFits is keyIs for a key that may have marks for numbers.
func (s search) keyFits(key string) condition {
	parts := numberMark.Split(key, -1)
	if len(parts) == 1 {
		return s.keyIs(key)
	}
	// LIKE compares the numbers that are given, and the shape shows that each mark stands for a number.
	shape := digits.ReplaceAllString(strings.Join(parts, "0"), "0")
	return anyOf([]condition{s.keyIs(key), s.keyLike(likePattern(parts)).and(s.asTable("REGEXP_REPLACE(`key`, '[0-9]+', '0')")+" = "+s.asTable("?"), shape)})
}

// likePattern matches the parts in order, with any text between them.
func likePattern(parts []string) string {
	var pattern string
	for _, part := range parts {
		pattern += sqlconn.Prefix(part) // which escapes it, and adds a wildcard
	}
	return strings.TrimSuffix(pattern, "%")
}

// ifSpelt is false of text that no key of the table can have. It would turn into question marks, which a key can.
func (s search) ifSpelt(text string) condition {
	return condition{"CAST(CONVERT(" + s.asTable("?") + " USING utf8mb4) AS BINARY) = CAST(CONVERT(? USING utf8mb4) AS BINARY)", []any{text, text}}
}

// has reports whether a record that the SQL chose is really wanted.
func (s search) has(r Record) bool {
	switch {
	case s.path == "" || strings.Contains(r.Key, "."):
		return true
	case s.paths != nil:
		return slices.ContainsFunc(Diff(r.Old, r.New), func(c PathChange) bool { return s.paths.MatchString(c.Path) })
	}
	return !samePath(r.Old, r.New, s.path)
}

// pathsFitting matches the paths that fit one with marks for numbers, and those
// below them. It returns nil if there are no marks.
func pathsFitting(path string) (*regexp.Regexp, error) {
	parts := numberMark.Split(path, -1)
	if len(parts) == 1 {
		return nil, nil
	}
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(part)
	}
	paths, err := regexp.Compile("^" + strings.Join(parts, "[0-9]+") + `(\.|$)`)
	if err != nil {
		return nil, invalid("the path %q is not UTF-8", path)
	}
	return paths, nil
}
