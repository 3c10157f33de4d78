package testkit

import (
	"net"
	"testing"
)

func TestAClosedPortIsFreeWhileAChildHoldsItsSocket(t *testing.T) {
	addr := Loopback(FreePort(t))
	listener, err := listen(addr)
	must(t, err)
	childsCopy, err := listener.(promptListener).Listener.(*net.TCPListener).File()
	must(t, err)
	defer childsCopy.Close()
	must(t, listener.Close())
	if Listening(addr) {
		t.Error("the port still takes connections")
	}
	next, err := net.Listen("tcp", addr)
	must(t, err)
	must(t, next.Close())
}

func TestAnUpstreamIsDownAtOnce(t *testing.T) {
	u := NewUpstream(t)
	for range 100 {
		u.Up()
		u.Down()
		if Listening(u.Addr) {
			t.Fatal("it still listens after Down")
		}
	}
}
