package cli

import "github.com/spf13/cobra"

func (a *app) errors() *cobra.Command { return &cobra.Command{Use: "errors"} }
