package rules

// Origin says where the values of one of the target's written columns come from.
type Origin struct {
	Column string // the source's, if they are its values unchanged
	Masked bool
	// Timed values say when a row arrived, which the source's row cannot tell.
	Timed bool
}

// Origins has an entry for each of Target's written columns. filtered says that the target gets only some rows.
func (p *Plan) Origins() (origins []Origin, filtered bool) {
	written := p.Target.Written()
	for i, s := range p.recipe.steps {
		origin := Origin{Masked: s.how != copied && written[i].Number != 0, Timed: s.how == commitTime}
		if s.how == copied {
			origin.Column = s.column
		}
		origins = append(origins, origin)
	}
	return origins, len(p.recipe.filters) > 0
}
