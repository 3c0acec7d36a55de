package config

import "github.com/millrace-db/millrace/internal/selection"

// Selected holds the tables that any route from site selects.
func (c *Config) Selected(site string) selection.Condition {
	return c.anyRoute(site, func(Route) selection.Condition { return selection.All{} })
}

// Keyed holds the selected tables of site whose full old rows no route needs.
func (c *Config) Keyed(site string) selection.Condition {
	return selection.All{c.Selected(site), selection.None{c.anyRoute(site, Route.needsFullRows)}}
}

// ByStatement holds the tables of site that a route would fill by running their CREATE TABLE AS.
func (c *Config) ByStatement(site string) selection.Condition {
	return c.anyRoute(site, func(r Route) selection.Condition { return constant(r.CTAS == CTASStatement) })
}

// anyRoute holds the tables that some route from site selects, and that meet its further condition.
func (c *Config) anyRoute(site string, further func(Route) selection.Condition) selection.Condition {
	var routes selection.Any
	for _, r := range c.Routes {
		if r.From == site {
			routes = append(routes, selection.All{further(r), r.Tables})
		}
	}
	return routes
}

func constant(holds bool) selection.Condition {
	if holds {
		return selection.All{}
	}
	return selection.Any{}
}

func (r Route) needsFullRows() selection.Condition {
	says := map[OldRows]selection.Any{}
	for _, rule := range r.Rules {
		says[rule.OldRows] = append(says[rule.OldRows], rule.Table)
	}
	return selection.Any{selection.None{says[OldRowsKey]}, says[OldRowsFull], r.comparesOld()}
}

// comparesOld ranks the rules as Handling does.
func (r Route) comparesOld() selection.Condition {
	var compares selection.Any
	var exempt selection.None
	for _, wildcard := range []bool{false, true} {
		for _, rule := range r.Rules {
			switch {
			case rule.Wildcard != wildcard || rule.CompareOld == nil:
			case *rule.CompareOld:
				compares = append(compares, selection.All{rule.Table, exempt})
			default:
				exempt = append(exempt, rule.Table)
			}
		}
	}
	return append(compares, selection.All{constant(r.CompareOld), exempt})
}
