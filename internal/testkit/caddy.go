package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Config holds the parts of a test's Caddyfile.
type Config struct {
	Options string // Caddy's global options
	App     string // inside the global hookguard block, which is left out if this is empty
	Site    string // inside the site on [Caddy.Addr]
	Extra   string // further sites
}

// Caddy is the built binary, run as a child with ports and directories of its own.
// The test fails if it reports a data race or a panic.
type Caddy struct {
	Addr      string   // host:port of the site
	AdminAddr string   // host:port of the admin endpoint
	Dir       string   // its working directory, which holds its XDG directories
	Binary    string   // by default, [Binary]
	Env       []string // added to its environment, as NAME=value

	t      testing.TB
	config string
	out    Output
	proc   *Process
}

// StartCaddy is [NewCaddy], [Caddy.Configure] and [Caddy.Start].
func StartCaddy(t testing.TB, config Config, env ...string) *Caddy {
	t.Helper()
	c := NewCaddy(t)
	c.Env = env
	c.Configure(config)
	c.Start()
	return c
}

// NewCaddy picks ports and a directory, and starts nothing.
func NewCaddy(t testing.TB) *Caddy {
	t.Helper()
	c := &Caddy{Addr: Loopback(FreePort(t)), AdminAddr: Loopback(FreePort(t)), Dir: t.TempDir(), t: t}
	t.Cleanup(func() {
		c.Kill()
		c.checkOutput(c.Logs())
	})
	return c
}

func (c *Caddy) checkOutput(out string) {
	c.t.Helper()
	for _, sign := range []string{"WARNING: DATA RACE", "panic: ", "panic serving", "fatal error: "} {
		if at := strings.Index(out, sign); at >= 0 {
			c.t.Errorf("Caddy printed:\n%s", out[at:min(len(out), at+8000)])
		}
	}
}

// Site returns a Caddyfile site block that answers for any host on a loopback address.
func Site(addr, body string) string {
	host, port, _ := strings.Cut(addr, ":")
	return fmt.Sprintf("http://:%s {\nbind %s\n%s\n}\n", port, host, body)
}

// Configure writes the Caddyfile for the next start, reload or validation.
func (c *Caddy) Configure(config Config) {
	c.t.Helper()
	options := "auto_https off\n" + config.Options
	if config.App != "" {
		options += "\nhookguard {\n" + config.App + "\n}"
	}
	c.WriteConfig("Caddyfile", "{\n"+options+"\n}\n"+Site(c.Addr, config.Site)+config.Extra)
}

// WriteConfig is [Caddy.Configure] for a whole file, named "Caddyfile" or "*.json".
func (c *Caddy) WriteConfig(name, text string) {
	c.t.Helper()
	c.config = filepath.Join(c.Dir, name)
	must(c.t, os.WriteFile(c.config, []byte(text), 0o600))
}

func (c *Caddy) command(args ...string) *exec.Cmd {
	c.t.Helper()
	binary := c.Binary
	if binary == "" {
		binary = Binary(c.t)
	}
	cmd := exec.Command(binary, args...)
	cmd.Dir = c.Dir
	cmd.Env = append([]string{
		"HOME=" + c.Dir,
		"XDG_DATA_HOME=" + filepath.Join(c.Dir, "data"),
		"XDG_CONFIG_HOME=" + filepath.Join(c.Dir, "config"),
		"CADDY_ADMIN=" + c.AdminAddr,
		"GORACE=atexit_sleep_ms=0",
	}, c.Env...)
	return cmd
}

// Start runs Caddy, and returns once it serves. It sends no request.
func (c *Caddy) Start() {
	c.t.Helper()
	ready := c.out.awaits("serving initial configuration")
	c.proc = Spawn(c.t, c.command("run", "--config", c.config), &c.out)
	c.proc.Await(c.t, 2*Patience, "Caddy serves", ready)
}

// Kill is kill -9.
func (c *Caddy) Kill() {
	if c.proc != nil {
		c.proc.Kill()
	}
}

// Stop sends SIGTERM, and expects a clean exit.
func (c *Caddy) Stop() {
	c.t.Helper()
	if err := c.proc.Stop(c.t, Patience); err != nil {
		c.t.Errorf("Caddy's exit on SIGTERM: %v", err)
	}
}

// Restart stops Caddy if it runs, and starts it on the same ports and data.
func (c *Caddy) Restart() {
	c.t.Helper()
	if !c.proc.Exited() {
		c.Stop()
	}
	c.Start()
}

// Pid returns the running Caddy's process id.
func (c *Caddy) Pid() int { return c.proc.cmd.Process.Pid }

// Signal sends sig to the running Caddy.
func (c *Caddy) Signal(sig os.Signal) {
	c.t.Helper()
	must(c.t, c.proc.Signal(sig))
}

// Run runs a subcommand in the server's environment, where the default admin
// address is this server's.
func (c *Caddy) Run(args ...string) (stdout, stderr string, err error) {
	c.t.Helper()
	var out, log strings.Builder
	cmd := c.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	err = cmd.Run()
	c.checkOutput(log.String())
	return out.String(), log.String(), err
}

// Reload runs `caddy reload --force`, which must succeed.
func (c *Caddy) Reload() {
	c.t.Helper()
	if _, stderr, err := c.Run("reload", "--force", "--config", c.config); err != nil {
		c.t.Fatalf("caddy reload: %v\n%s", err, stderr)
	}
}

// Validate runs `caddy validate`. Its error holds what the command printed.
func (c *Caddy) Validate() error {
	c.t.Helper()
	if _, stderr, err := c.Run("validate", "--config", c.config); err != nil {
		return fmt.Errorf("caddy validate: %w\n%s", err, stderr)
	}
	return nil
}

// Logs returns all that the server has printed, over all its starts.
func (c *Caddy) Logs() string { return c.out.String() }
