// Command xcaddy builds Caddy from a JSON file in the shape of xcaddy.Builder,
// which xcaddy's own command line can't read.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/caddyserver/xcaddy"
)

func main() {
	config := flag.String("config", "xcaddy.json", "what to build")
	output := flag.String("output", "bin/caddy", "where to put the binary")
	flag.Parse()
	if err := build(*config, *output); err != nil {
		log.Fatal(err)
	}
}

func build(config, output string) error {
	builder, err := readBuilder(config)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	return builder.Build(ctx, output)
}

func readBuilder(path string) (xcaddy.Builder, error) {
	var builder xcaddy.Builder
	file, err := os.Open(path)
	if err != nil {
		return builder, err
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&builder); err != nil {
		return builder, fmt.Errorf("%s: %w", path, err)
	}
	// xcaddy builds in a temporary directory, where relative paths lead nowhere.
	for i, replace := range builder.Replacements {
		if !strings.HasPrefix(replace.New.String(), ".") {
			continue
		}
		dir, err := filepath.Abs(filepath.Join(filepath.Dir(path), replace.New.String()))
		if err != nil {
			return builder, err
		}
		builder.Replacements[i].New = xcaddy.ReplacementPath(dir)
	}
	return builder, nil
}
