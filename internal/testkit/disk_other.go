//go:build !linux

package testkit

import "testing"

// Disk is a filesystem whose power can be cut. Only Linux has one.
type Disk struct{ Dir string }

// NewDisk fails the test.
func NewDisk(t testing.TB) *Disk {
	t.Helper()
	t.Fatal("a power cut needs Linux, for ext4 on a loop device")
	return nil
}

// CutPower is never reached.
func (*Disk) CutPower() {}
