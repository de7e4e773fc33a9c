package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
)

var documents = []string{
	stripe, github, directory + "microsoft.com/graph.json",
	directory + "amazonaws.com/ec2.json", directory + "googleapis.com/compute.json",
	// The reader was not tuned on these: the three largest of the other vendors, but for one that "commands" uses.
	directory + "loket.nl.json", directory + "mailchimp.com.json", directory + "kubernetes.io.json",
}

func raceDocuments(ctx context.Context) error {
	files := documents
	for _, file := range documents[:3] {
		asYAML := ".cache/" + strings.TrimSuffix(filepath.Base(file), ".json") + ".yaml"
		if _, err := os.Stat(asYAML); err != nil {
			// In a process of its own, since a child's peak memory starts from its parent's.
			if err := command(ctx, bin+"toyaml", file, asYAML).Run(); err != nil {
				return err
			}
		}
		files = append(files, asYAML)
	}
	for _, file := range files {
		fmt.Println(filepath.Base(file))
		field := []*entrant{
			{name: "toolgate", argv: []string{bin + "toolgate", "tools", "--format", "json", "--spec", file}},
			{name: "libopenapi", argv: []string{bin + "libopenapi", file}},
			{name: "kin-openapi", argv: []string{bin + "kin", file}},
			{name: "@ivotoby", argv: []string{"node", "peers/node/ivotoby.js", file}},
		}
		if strings.HasSuffix(file, ".json") {
			field = append(field, &entrant{name: "@samchon", argv: []string{"node", "peers/node/samchon.js", file}})
		}
		race(ctx, *rounds, field)
		if field[0].err != nil {
			return field[0].err
		}
		fastest, leanest := math.Inf(1), math.Inf(1)
		for _, peer := range field[1:] {
			if peer.err == nil {
				fastest, leanest = min(fastest, median(peer.wall)), min(leanest, median(peer.peak))
			}
		}
		fmt.Printf("  %.1f times the fastest peer, in %.2f of the leanest's memory\n", fastest/median(field[0].wall), median(field[0].peak)/leanest)
	}
	return nil
}

func raceCall(ctx context.Context) error {
	upstream, stop, err := startUpstream(ctx)
	if err != nil {
		return err
	}
	defer stop()
	field := []*entrant{
		{name: "call", argv: []string{bin + "toolgate", "call", "--spec", github, "--base-url", upstream, "repos_get", "--args", `{"owner":"acme","repo":"hello"}`}},
		{name: "bare pass", argv: []string{bin + "barepass", github}},
		{name: "version", argv: []string{bin + "toolgate", "version"}},
	}
	race(ctx, 8**rounds, field)
	for _, e := range field {
		if e.err != nil {
			return e.err
		}
	}
	fmt.Printf("  a call takes %.2f times a bare pass, as a process\n", median(field[0].wall)/median(field[1].wall))
	return nil
}
