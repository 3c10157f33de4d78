package testkit

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestRedisRestartsOnItsPortAndDirectory(t *testing.T) {
	r := StartRedis(t, "--appendonly", "yes", "--appendfsync", "always")
	must(t, r.Client().Set(t.Context(), "k", "v", 0).Err())
	r.Kill()
	if Listening(r.Addr) {
		t.Fatal("redis-server still listens after Kill")
	}
	r.Start()
	if got, err := r.Client().Get(t.Context(), "k").Result(); got != "v" {
		t.Errorf("after a restart: %q, %v", got, err)
	}
}

func TestRedisClientsNeverResend(t *testing.T) {
	r := StartRedis(t)
	proxy := StartRedisProxy(t, r)
	proxy.LoseReplyTo("counter")
	proxied := Redis{Addr: proxy.Addr, t: t}
	if err := proxied.Client().Incr(t.Context(), "counter").Err(); err == nil {
		t.Error("a lost reply gave no error")
	}
	if got, err := r.Client().Get(t.Context(), "counter").Result(); got != "1" {
		t.Errorf("the command ran %q times (%v), want once", got, err)
	}
}

func TestChildrenDieWithTheTestProcess(t *testing.T) {
	const childMark = "TESTKIT_CHILD"
	if os.Getenv(childMark) != "" {
		fmt.Println(StartRedis(t).Addr)
		_, err := io.ReadAll(os.Stdin)
		must(t, err)
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childMark+"=1", "GOTMPDIR="+t.TempDir())
	_, err := child.StdinPipe()
	must(t, err)
	stdout, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	addr := strings.TrimSpace(line)
	if !Listening(addr) {
		t.Errorf("the child's redis-server isn't at %q", addr)
	}
	must(t, child.Process.Kill())
	_ = child.Wait()
	Eventually(t, "the orphaned redis-server is gone", func() bool { return !Listening(addr) })
}
