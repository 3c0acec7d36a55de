package publish

import (
	"embed"
	"strings"
	"text/template"

	"github.com/millrace-db/millrace/internal/postgres/ctas"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

//go:embed sql/*.sql
var sqlFiles embed.FS

var (
	sqlTemplates = template.Must(template.ParseFS(sqlFiles, "sql/*.sql"))

	createTables   = strings.TrimSpace(sqlText("books"))
	tablesQuery    = sqlText("tables")
	entriesQuery   = sqlText("entries")
	loadingQuery   = sqlText("loading")
	exposuresQuery = sqlText("exposures")
)

// sqlText joins files of sql/, with what each includes.
func sqlText(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		err := sqlTemplates.ExecuteTemplate(&text, name+".sql", map[string]any{
			"TextClauses": session.TextClauses(), "QuerySettings": ctas.Settings,
			"PublicationLock": publicationLock,
		})
		if err != nil {
			panic(err)
		}
	}
	return text.String()
}
