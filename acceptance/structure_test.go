package acceptance

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// eachSource visits the product's Go files, each with its package's path in the checkout.
func eachSource(t *testing.T, visit func(pkg string, file *ast.File, at func(ast.Node) string)) {
	root, positions := kit.Root(t), token.NewFileSet()
	for _, dir := range []string{"caddymodule", "internal"} {
		require.NoError(t, filepath.WalkDir(filepath.Join(root, dir), func(path string, _ fs.DirEntry, err error) error {
			pkg, _ := filepath.Rel(root, filepath.Dir(path))
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(pkg, "test") {
				return err
			}
			file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
			if err == nil {
				visit(pkg, file, func(n ast.Node) string { return positions.Position(n.Pos()).String() })
			}
			return err
		}))
	}
}

func TestOnlyThePackageEventChangesAState(t *testing.T) {
	eachSource(t, func(pkg string, file *ast.File, at func(ast.Node) string) {
		if pkg == "internal/event" || pkg == "internal/admin" || pkg == "internal/search" { // theirs are the states of filters
			return
		}
		ast.Inspect(file, func(n ast.Node) bool {
			if assignment, ok := n.(*ast.AssignStmt); ok {
				for _, target := range assignment.Lhs {
					assert.False(t, strings.HasSuffix(types.ExprString(target), ".State"), "%s: add a transition", at(n))
				}
			}
			return true
		})
	})
}

func TestNoTypeHasMoreThan25Methods(t *testing.T) {
	methods := map[string]int{}
	eachSource(t, func(pkg string, file *ast.File, _ func(ast.Node) string) {
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv != nil {
				methods[pkg+"."+strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*")]++
			}
		}
	})
	require.NotEmpty(t, methods)
	for name, count := range methods {
		assert.LessOrEqual(t, count, 25, name)
	}
}

func TestImportsKeepThePackagesApart(t *testing.T) {
	// In the order of the map in docs/development.md.
	steps := []string{"store", "worker", "delivery", "gather", "n8nrun", "deadletter", "operator", "pause", "monitor", "search", "backup", "admin"}
	forbidden := map[string][]string{
		"internal/delivery": {"n8n", "alert"},
		"caddymodule":       {"store/filestore", "store/redisstore", "store/move", "store/spool", "worker"},
	}
	for i, step := range steps[:len(steps)-1] {
		forbidden["internal/"+step] = slices.Concat(forbidden["internal/"+step], steps[i+1:], []string{"engine"})
	}
	eachSource(t, func(pkg string, file *ast.File, at func(ast.Node) string) {
		for _, imported := range file.Imports {
			name := strings.Trim(imported.Path.Value, `"`)
			_, internal, _ := strings.Cut(name, "/hookguard/internal/")
			assert.NotContains(t, forbidden[pkg], internal, at(imported))
			assert.False(t, pkg != "caddymodule" && strings.Contains(name, "caddyserver"), at(imported))
		}
	})
}
