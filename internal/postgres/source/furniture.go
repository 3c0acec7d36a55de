package source

import (
	"context"

	"github.com/millrace-db/millrace/internal/lcr"
)

func (v *view) Furniture(context.Context) (lcr.Furniture, error) { return lcr.Furniture{}, nil }
