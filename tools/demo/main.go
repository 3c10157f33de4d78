// Command demo runs hookguard between made-up senders and a flaky receiver, to show the console.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

//go:embed Caddyfile
var caddyfile []byte

func main() {
	log.SetFlags(0)
	port := flag.Int("port", 8080, "the `port` of the console and the webhooks, on loopback")
	binary := flag.String("caddy", "bin/caddy", "the `path` of a Caddy with hookguard")
	duration := flag.Duration("for", time.Hour, "how long to run")
	flag.Parse()
	if *port < 1 || *port > 65535 {
		log.Fatalf("demo: -port %d is not between 1 and 65535", *port)
	}
	if err := run(*binary, *port, *duration); err != nil {
		log.Fatal("demo: ", err)
	}
}

func run(binary string, port int, duration time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()

	// Caddy shares a port with another Caddy without complaint.
	site, err := freeAddress(port)
	if err != nil {
		return fmt.Errorf("%w; choose another with -port, or make demo DEMO_PORT=<port>", err)
	}
	admin, err := freeAddress(0)
	if err != nil {
		return err
	}
	hash, err := exec.Command(binary, "hash-password", "--plaintext", "demo", "--bcrypt-cost", "4").Output()
	if err != nil {
		return fmt.Errorf("caddy hash-password: %w", err)
	}
	dir, err := os.MkdirTemp("", "hookguard-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	config := filepath.Join(dir, "Caddyfile")
	if err := os.WriteFile(config, caddyfile, 0o600); err != nil {
		return err
	}
	receiver := httptest.NewServer(newReceiver())
	defer receiver.Close()

	var output strings.Builder
	caddy := exec.CommandContext(ctx, binary, "run", "--config", config)
	caddy.Env = append(os.Environ(),
		"XDG_DATA_HOME="+dir, "XDG_CONFIG_HOME="+dir,
		fmt.Sprint("DEMO_PORT=", port), "DEMO_ADMIN="+admin,
		"DEMO_RECEIVER="+receiver.Listener.Addr().String(),
		"DEMO_PASSWORD_HASH="+strings.TrimSpace(string(hash)))
	caddy.Stderr = &output
	caddy.Cancel = func() error { return caddy.Process.Signal(syscall.SIGTERM) }
	caddy.WaitDelay = 10 * time.Second
	if err := caddy.Start(); err != nil {
		return err
	}
	go func() {
		if !awaitListener(ctx, site) {
			return
		}
		fmt.Printf("Console:  http://localhost:%d/console/  (user demo, password demo)\n", port)
		fmt.Printf("CLI:      CADDY_ADMIN=%s %s hookguard status\n", admin, binary)
		fmt.Printf("Stops on Ctrl-C or after %v, and keeps nothing.\n", duration)
		sendTraffic(ctx, "http://"+site)
	}()

	err = caddy.Wait()
	if ctx.Err() != nil || err == nil {
		return nil
	}
	return errors.Join(fmt.Errorf("caddy stopped: %w", err), errors.New(output.String()))
}

// freeAddress returns the loopback address of port, or of any port for 0, if nothing listens there.
func freeAddress(port int) (string, error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func awaitListener(ctx context.Context, addr string) bool {
	for sleep(ctx, 50*time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			return true
		}
	}
	return false
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
