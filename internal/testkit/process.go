package testkit

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Output collects what processes print. It is safe for concurrent use.
type Output struct {
	mu      sync.Mutex
	buf     bytes.Buffer
	watched sync.Once
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// awaits returns a condition that holds once text is printed anew. It reads only what is new, as a long run prints much.
func (o *Output) awaits(text string) func() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	from := o.buf.Len()
	return func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return bytes.Contains(o.buf.Bytes()[from:], []byte(text))
	}
}

// Tests poll Caddy's admin API, and its log of that would crowd out all else.
var adminRequests = regexp.MustCompile(`(?m)^.*"logger":"admin.api","msg":"received request".*\n`)

// logIfFailed shows the end of the output when the test has failed.
func (o *Output) logIfFailed(t testing.TB, cmd *exec.Cmd) {
	if t.Failed() {
		all := adminRequests.ReplaceAllString(o.String(), "")
		t.Logf("end of the output of %s:\n%s", cmd, all[max(0, len(all)-6000):])
	}
}

// Process is a child, in a process group of its own, that can't outlive the test process.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Spawn starts cmd, which prints to out. The caller ends it. A failed test shows the end of out.
func Spawn(t testing.TB, cmd *exec.Cmd, out *Output) *Process {
	t.Helper()
	cmd.Stdout, cmd.Stderr = out, out
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Setpgid = true
	cmd.WaitDelay = time.Second
	must(t, cmd.Start())
	out.watched.Do(func() { t.Cleanup(func() { out.logIfFailed(t, cmd) }) })

	// Cleanups don't run after a panic, a timeout or kill -9, but pipes still close.
	watchdog := exec.Command("sh", "-c", `read -r _; kill -s KILL -- "-$0"`, strconv.Itoa(cmd.Process.Pid))
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := watchdog.StdinPipe()
	must(t, err)
	must(t, watchdog.Start())

	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
		lifeline.Close()
		_ = watchdog.Wait() // It fails when the child left nothing behind.
	}()
	return p
}

// Await waits up to d for cond, and fails at once if the process exits first.
func (p *Process) Await(t testing.TB, d time.Duration, what string, cond func() bool) {
	t.Helper()
	Within(t, d, what, func() bool {
		t.Helper()
		if p.Exited() {
			t.Fatalf("%s exited (%v) before: %s", p.cmd.Path, p.err, what)
		}
		return cond()
	})
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends sig to the process.
func (p *Process) Signal(sig os.Signal) error {
	return p.cmd.Process.Signal(sig)
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.done
}

// Stop sends SIGTERM, waits up to d for the process to end, and returns its exit error.
func (p *Process) Stop(t testing.TB, d time.Duration) error {
	t.Helper()
	must(t, p.Signal(syscall.SIGTERM))
	Within(t, d, p.cmd.Path+" exits on SIGTERM", p.Exited)
	return p.err
}
