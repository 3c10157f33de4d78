package testkit

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

var moduleRoot = sync.OnceValues(func() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(goMod))), err
})

// Root returns the top directory of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	root, err := moduleRoot()
	must(t, err)
	return root
}

// CacheDir returns the directory that the Makefile keeps its tools in.
func CacheDir(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("XDG_CACHE_HOME"); dir != "" {
		return filepath.Join(dir, "hookguard")
	}
	home, err := os.UserHomeDir()
	must(t, err)
	return filepath.Join(home, ".cache", "hookguard")
}

var built struct {
	sync.Once
	path string
	err  error
}

// Binary returns $HOOKGUARD_BINARY, or else cmd/caddy built with the race detector.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("HOOKGUARD_BINARY"); path != "" {
		return path
	}
	root, cache := Root(t), CacheDir(t)
	built.Do(func() {
		// One lasting path for each checkout lets go skip the link when nothing changed.
		checkout := sha256.Sum256([]byte(root))
		built.path = filepath.Join(cache, "test", fmt.Sprintf("%x", checkout[:6]), "caddy")
		built.err = build(root, built.path)
	})
	must(t, built.err)
	return built.path
}

func build(root, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	cmd := exec.Command("go", "build", "-race", "-ldflags=-w", "-o", path, "./cmd/caddy")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building cmd/caddy: %w\n%s", err, out)
	}
	return dependOnSources(root)
}

// dependOnSources keeps go test from reusing a result after the product changed:
// its cache watches the directories that a test opens, but not what a child reads.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}
