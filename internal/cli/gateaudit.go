package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/toolgate/toolgate/gate/server"
	"github.com/toolgate/toolgate/internal/config"
)

func auditExportCommand() *cobra.Command {
	var store storeFlag
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Print the record as JSON lines",
		Example: `  toolgate gate audit export > audit.jsonl`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return store.with(cmd.Context(), func(local *server.Server) error { return local.Export(cmd.Context(), cmd.OutOrStdout(), server.Owner) })
		},
	}
	store.register(cmd)
	return cmd
}

func auditVerifyCommand() *cobra.Command {
	var store storeFlag
	var anchor string
	cmd := &cobra.Command{
		Use:   "verify [FILE|-]",
		Short: "Check that the record, in the store or in an export, is unaltered",
		Long: `Check that no record has been altered, removed or reordered, and print the hash of
the last. Keep that hash elsewhere: given later as --anchor, it shows that the
record has been neither cut short before it nor written anew.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			anchor := strings.ToLower(strings.TrimSpace(anchor))
			report := func(chain server.Chain, err error) error {
				if err != nil {
					return failure{err}
				}
				if chain.Last == 0 {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), "There are no records.")
				} else {
					_, err = fmt.Fprintf(cmd.OutOrStdout(), "Records %d to %d verify. The last has the hash %s\n", chain.First, chain.Last, chain.Head)
				}
				return err
			}
			if len(args) == 0 {
				return store.with(cmd.Context(), func(local *server.Server) error { return report(local.Verify(cmd.Context(), anchor)) })
			}
			if store != "" {
				return errors.New("give an export or --store, not both")
			}
			export := cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				export = file
			}
			return report(server.VerifyExport(transform.NewReader(export, unicode.BOMOverride(transform.Nop)), anchor))
		},
	}
	store.register(cmd)
	cmd.Flags().StringVar(&anchor, "anchor", "", "demand the record with this `HASH`, from an earlier verify")
	return cmd
}

func auditPruneCommand() *cobra.Command {
	var store storeFlag
	var age config.Period
	cmd := &cobra.Command{
		Use:   "prune --older-than PERIOD",
		Short: "Delete old records, leaving a record that still verifies",
		Long: `Delete old records, with their idempotency keys and the threads that ended by then.
Open threads, unspent approvals and the limits' totals stay.`,
		Example: `  toolgate gate audit export > audit.jsonl && toolgate gate audit prune --older-than 90d`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return store.with(cmd.Context(), func(local *server.Server) error {
				count, err := local.Prune(cmd.Context(), time.Now().Add(-time.Duration(age)))
				_, printing := fmt.Fprintf(cmd.OutOrStdout(), "Records pruned: %d\n", count)
				return errors.Join(err, printing)
			})
		},
	}
	store.register(cmd)
	cmd.Flags().Var(&age, "older-than", "the age, as a `PERIOD` such as 90d")
	cmd.Flags().Lookup("older-than").DefValue = ""
	cobra.CheckErr(cmd.MarkFlagRequired("older-than"))
	return cmd
}
