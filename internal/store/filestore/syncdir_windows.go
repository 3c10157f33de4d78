package filestore

// syncDir has nothing to do: Windows can't flush a directory.
func syncDir(string) error { return nil }
