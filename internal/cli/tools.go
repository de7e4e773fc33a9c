package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
	"github.com/toolgate/toolgate/mcpserver"
)

// appender appends one tool's definition as JSON.
type appender func(dst []byte, tool *toolgate.Tool) ([]byte, error)

var jsonFormats = map[string]appender{"json": appendJSON, "mcp": appendMCP}

func (a *app) toolsCommand() *cobra.Command {
	var sources sourceFlags
	var format string
	formats := append([]string{"table"}, slices.Sorted(maps.Keys(jsonFormats))...)
	cmd := &cobra.Command{
		Use:   "tools",
		Short: "List tools",
		Long: `List tools. The format json has each tool's whole schema; mcp has the
definitions as a model gets them, with large schemas folded.`,
		Example: `  toolgate tools --spec openapi.yaml
  toolgate tools --spec stripe=stripe.json --filter '*Refund*' --filter '!*Delete*' --format json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !slices.Contains(formats, format) {
				return fmt.Errorf("there is no format %q; use one of %s", format, strings.Join(formats, ", "))
			}
			loaded, tools, err := sources.tools(cmd.Context(), a.logger, loading{})
			if err != nil {
				return err
			}
			defer loaded.close()
			if format == "table" {
				return printTable(cmd.OutOrStdout(), tools.All())
			}
			return printArray(cmd.OutOrStdout(), tools, jsonFormats[format], a.logger)
		},
	}
	sources.register(cmd)
	sources.registerScope(cmd)
	choiceFlag(cmd, &format, "format", formats, "how to print them")
	return cmd
}

// choiceFlag adds a flag whose default is the first of its choices.
func choiceFlag(cmd *cobra.Command, value *string, name string, choices []string, usage string) {
	cmd.Flags().StringVar(value, name, choices[0], usage+": `"+strings.Join(choices, "|")+"`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

func printTable(out io.Writer, tools iter.Seq[*toolgate.Tool]) error {
	buffered := bufio.NewWriterSize(out, 64<<10)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tEFFECT\tOPERATION\tSUMMARY")
	for tool := range tools {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", tool.Name(), tool.Effect(), cell(tool.Method()+" "+tool.Path()), headline(tool))
	}
	return cmp.Or(table.Flush(), buffered.Flush())
}

func headline(tool *toolgate.Tool) string {
	first, _, _ := strings.Cut(tool.Description(), "\n")
	return cell(first)
}

func cell(text string) string {
	return inert(words.Clip(strings.Join(strings.Fields(words.Clip(text, 400)), " "), 72))
}

// printArray streams a JSON array, a tool to a line.
func printArray(out io.Writer, tools *toolgate.Set, appendTool appender, logger *slog.Logger) error {
	const flushAt = 128 << 10
	buffer, separator := append(make([]byte, 0, 2*flushAt), '['), "\n"
	for tool := range tools.All() {
		longer, err := appendTool(append(buffer, separator...), tool)
		if err != nil {
			logger.Warn("skipped a tool", "reason", err.Error())
			continue
		}
		if buffer, separator = longer, ",\n"; len(buffer) >= flushAt {
			if _, err := out.Write(buffer); err != nil {
				return failure{err}
			}
			buffer = buffer[:0]
		}
	}
	if _, err := out.Write(append(buffer, "\n]\n"...)); err != nil {
		return failure{err}
	}
	return nil
}

func appendJSON(dst []byte, tool *toolgate.Tool) ([]byte, error) {
	schema, err := tool.InputSchema()
	if err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for _, field := range [...][2]string{
		{"name", tool.Name()}, {"description", tool.Description()},
		{"method", tool.Method()}, {"path", tool.Path()}, {"effect", string(tool.Effect())},
	} {
		dst = rawjson.AppendString(rawjson.AppendName(dst, field[0]), field[1])
	}
	return append(append(rawjson.AppendName(dst, "input_schema"), schema...), '}'), nil
}

func appendMCP(dst []byte, tool *toolgate.Tool) ([]byte, error) {
	definition, err := mcpserver.Definition(tool)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(definition)
	return append(dst, encoded...), err
}
