package testkit

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// PatchedBinary builds cmd/caddy with one text replaced in a file of the checkout, which itself stays as it is.
// So a test can show that it catches a flaw for which the product has no switch.
func PatchedBinary(t testing.TB, file, text, replacement string) string {
	t.Helper()
	original, dir := filepath.Join(Root(t), file), t.TempDir()
	source, err := os.ReadFile(original)
	must(t, err)
	if found := strings.Count(string(source), text); found != 1 {
		t.Fatalf("can't patch %s: it has %q %d times, want once", file, text, found)
	}
	patched, overlay, binary := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "caddy")
	must(t, os.WriteFile(patched, []byte(strings.Replace(string(source), text, replacement, 1)), 0o600))
	plan, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: patched}})
	must(t, err)
	must(t, os.WriteFile(overlay, plan, 0o600))
	cmd := exec.Command("go", "build", "-overlay", overlay, "-ldflags=-w", "-o", binary, "./cmd/caddy")
	cmd.Dir = Root(t)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building cmd/caddy with a patched %s: %v\n%s", file, err, out)
	}
	return binary
}
