package testkit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	// diskSize is that of a sparse file, so only what is written takes room.
	diskSize  = 8 << 30
	loopMajor = 7
	// EXT4_IOC_SHUTDOWN and EXT4_GOING_FLAGS_NOLOGFLUSH, of linux/ext4.h.
	ext4Shutdown, ext4NoLogFlush = 0x8004587d, 2
	// By default ext4 commits every 5 seconds, and flushes a file that replaces another. Both would hide a missing fsync.
	mountOptions = "noauto_da_alloc,commit=600"
)

// Disk is an ext4 filesystem in a file of the test's own, whose power can be cut.
type Disk struct {
	Dir string // where it is mounted

	t testing.TB
	// loop stays open, so that the device can't pass to anybody else while the filesystem is unmounted.
	loop    *os.File
	mounted bool
}

// NewDisk mounts an empty disk, which needs root. Make it before the processes that use it, so that they end first.
func NewDisk(t testing.TB) *Disk {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("a power cut needs root, to mount a loop device")
	}
	home := t.TempDir()
	image, err := os.Create(filepath.Join(home, "image"))
	must(t, err)
	defer image.Close()
	must(t, image.Truncate(diskSize))
	mkfs := exec.Command("mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", "-N", "4096", image.Name())
	if out, err := mkfs.CombinedOutput(); err != nil {
		t.Fatalf("a power cut needs mkfs.ext4: %v\n%s", err, out)
	}
	d := &Disk{Dir: filepath.Join(home, "disk"), t: t}
	if d.loop, err = attach(image); err != nil {
		t.Fatalf("a power cut needs a loop device: %v", err)
	}
	t.Cleanup(func() { d.loop.Close() })
	must(t, os.Mkdir(d.Dir, 0o700))
	d.unmountAtExit()
	d.mount()
	return d
}

// attach returns a loop device for the image, which detaches itself once it is neither open nor mounted.
func attach(image *os.File) (*os.File, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		loop, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(loop.Fd()), &config); err == nil {
			return loop, nil
		}
		loop.Close()
		// EBUSY means that another test took the device first.
		if !errors.Is(err, unix.EBUSY) {
			return nil, err
		}
	}
}

// unmountAtExit also covers a panic, a timeout or kill -9, after which cleanups don't run but pipes still close.
func (d *Disk) unmountAtExit() {
	d.t.Helper()
	watchdog := exec.Command("sh", "-c", `read -r _; umount --lazy "$0"`, d.Dir)
	watchdog.SysProcAttr = &unix.SysProcAttr{Setpgid: true}
	lifeline, err := watchdog.StdinPipe()
	must(d.t, err)
	must(d.t, watchdog.Start())
	d.t.Cleanup(func() {
		defer func() {
			lifeline.Close()
			_ = watchdog.Wait() // It fails when nothing was left mounted.
		}()
		d.unmount()
	})
}

func (d *Disk) mount() {
	d.t.Helper()
	if err := unix.Mount(d.loop.Name(), d.Dir, "ext4", 0, mountOptions); err != nil {
		d.t.Fatalf("mounting %s as ext4: %v", d.loop.Name(), err)
	}
	d.mounted = true
}

// unmount waits, since the children of a killed process outlive it for a moment.
func (d *Disk) unmount() {
	d.t.Helper()
	Eventually(d.t, "nothing uses "+d.Dir, func() bool {
		if !d.mounted {
			return true
		}
		err := unix.Unmount(d.Dir, 0)
		if d.mounted = err != nil; !errors.Is(err, unix.EBUSY) {
			must(d.t, err)
		}
		return !d.mounted
	})
}

// CutPower drops all that was not fsynced, and mounts the disk again. Kill its users first.
func (d *Disk) CutPower() {
	d.t.Helper()
	must(d.t, d.shutDown())
	d.unmount()
	d.mount()
}

func (d *Disk) shutDown() error {
	root, err := os.Open(d.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := d.checkOwn(root); err != nil {
		return err
	}
	return unix.IoctlSetPointerInt(int(root.Fd()), ext4Shutdown, ext4NoLogFlush)
}

// checkOwn guards the shutdown, which would as readily stop the machine's own disk.
func (d *Disk) checkOwn(dir *os.File) error {
	var opened, loop, parent unix.Stat_t
	err := errors.Join(unix.Fstat(int(dir.Fd()), &opened), unix.Fstat(int(d.loop.Fd()), &loop), unix.Stat(filepath.Dir(d.Dir), &parent))
	if err != nil {
		return err
	}
	if unix.Major(opened.Dev) != loopMajor || opened.Dev != loop.Rdev || opened.Dev == parent.Dev {
		return fmt.Errorf("%s is not on the test's own %s, so its power stays on", dir.Name(), d.loop.Name())
	}
	return nil
}
