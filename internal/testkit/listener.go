package testkit

import (
	"net"
	"sync"
	"syscall"
)

// promptListener has given up its port when Close returns. A plain listener may not have:
// a child that another test is starting holds a copy of the socket until its exec.
type promptListener struct {
	net.Listener
	close func() error
}

func (l promptListener) Close() error { return l.close() }

func listen(addr string) (net.Listener, error) {
	plain, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	socket, err := plain.(*net.TCPListener).SyscallConn()
	if err != nil {
		return nil, err
	}
	return promptListener{plain, sync.OnceValue(func() error {
		// On Linux this ends every copy. Other systems refuse it, and only close.
		_ = socket.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RD) })
		return plain.Close()
	})}, nil
}
