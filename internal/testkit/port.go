package testkit

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// The range lies below the kernel's ephemeral ports, so no outgoing connection
// takes a port while its server is down.
const firstPort, lastPort = 20000, 32000

var ports = struct {
	sync.Mutex
	next int
}{next: firstPort}

// portLocks has one byte for each port. A process locks the bytes of its ports,
// and the kernel frees them when it ends.
var portLocks = sync.OnceValues(func() (*os.File, error) {
	name := fmt.Sprintf("hookguard-test-ports-%d", os.Getuid())
	return os.OpenFile(filepath.Join(os.TempDir(), name), os.O_CREATE|os.O_RDWR, 0o600)
})

// FreePort returns an unused loopback port that no other call gets, in this or
// any other running test process.
func FreePort(t testing.TB) int {
	t.Helper()
	return FreePorts(t, 1)
}

// FreePorts is [FreePort] for n ports in a row. It returns the first.
func FreePorts(t testing.TB, n int) int {
	t.Helper()
	locks, err := portLocks()
	must(t, err)
	ports.Lock()
	defer ports.Unlock()
	for run := 0; ports.next <= lastPort; {
		port := ports.next
		ports.next++
		if !reserve(locks, port) {
			run = 0
		} else if run++; run == n {
			return port - n + 1
		}
	}
	t.Fatalf("no free port from %d to %d", firstPort, lastPort)
	return 0
}

func reserve(locks *os.File, port int) bool {
	lock := syscall.Flock_t{Type: syscall.F_WRLCK, Start: int64(port), Len: 1}
	if syscall.FcntlFlock(locks.Fd(), syscall.F_SETLK, &lock) != nil {
		return false
	}
	probe, err := listen(Loopback(port))
	if err != nil {
		return false
	}
	return probe.Close() == nil
}

// Loopback returns the address of a port on 127.0.0.1.
func Loopback(port int) string {
	return fmt.Sprintf("127.0.0.1:%d", port)
}

// Listening reports whether addr accepts connections.
func Listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return false
	}
	conn.Close()
	return true
}
