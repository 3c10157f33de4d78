package filestore

import "os"

// syncDir has nothing to do: Windows can't flush a directory.
func syncDir(string) error { return nil }

// unlock takes back the lock that bbolt has put on a file.
func unlock(file *os.File) { _ = file.Close() }
