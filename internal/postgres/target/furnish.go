package target

import (
	"context"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
)

var furnishTables []stateTable

func (w *writer) Remember(context.Context, *lcr.Furniture) error { return nil }

func (w *writer) Furnish(context.Context, apply.Furnishing) error { return nil }

func (w *writer) Advance(context.Context, []lcr.Sequence) error { return nil }
