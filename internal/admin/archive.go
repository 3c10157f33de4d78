package admin

import (
	"context"
	"io"
	"net/http"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/backup"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/store"
)

// archiveAPI has the endpoints that work on the whole store, and take as long as that needs.
type archiveAPI struct{ desk *engine.Desk }

// archiveError is shown as it is, since an admin who waits for such work needs its cause.
type archiveError struct{ error }

func (e archiveError) Unwrap() error { return e.error }

const (
	// TrailerError says why a backup has broken off.
	TrailerError = "Hookguard-Error"
	maxBackup    = 64 << 30
	// uploadTime is for a backup that is restored. Caddy gives other requests to its admin endpoint 10 seconds.
	uploadTime = time.Hour

	errMoving = operator.RefusedError("the file store is being moved into Redis: try again once that is done")
)

// watchedWriter notes whether an answer has begun.
type watchedWriter struct {
	io.Writer
	begun bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.begun = true
	return w.Writer.Write(p)
}

func (a archiveAPI) backup(w http.ResponseWriter, r *http.Request) error {
	if a.desk.Moving() {
		return errMoving
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Trailer", TrailerError)
	out := &watchedWriter{Writer: w}
	err := a.desk.Archiver.Write(r.Context(), out)
	if err != nil && out.begun {
		a.desk.Log.Error("a backup has broken off", zap.Error(err))
		w.Header().Set(TrailerError, redact.Line(err.Error()))
		return nil
	}
	return err
}

// restore keeps the backup in a temporary file, since all of it is checked before any is restored.
func (a archiveAPI) restore(w http.ResponseWriter, r *http.Request) (backup.Contents, error) {
	if a.desk.Moving() {
		return backup.Contents{}, errMoving
	}
	copied, err := os.CreateTemp("", "hookguard-restore-")
	if err != nil {
		return backup.Contents{}, archiveError{err}
	}
	// Where an open file can go, a crash leaves no copy behind.
	if os.Remove(copied.Name()) != nil {
		defer os.Remove(copied.Name())
	}
	defer copied.Close()
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(uploadTime)) // or else the server's own holds
	size, err := io.Copy(copied, http.MaxBytesReader(w, r.Body, maxBackup))
	if err != nil {
		return backup.Contents{}, problem.BadRequest("the backup, of up to %d GiB, could not be copied to a temporary file: %v", maxBackup>>30, err)
	}
	file, err := backup.Open(copied, size)
	if err != nil {
		return backup.Contents{}, archiveError{err}
	}
	contents, err := a.desk.Archiver.Restore(context.WithoutCancel(r.Context()), file)
	if err != nil {
		return contents, archiveError{err}
	}
	a.desk.Log.Info("restored a backup", zap.Time("began", contents.Began), zap.Int("events", contents.Events), zap.Int("keys", contents.Keys))
	return contents, nil
}

// Compaction is the answer to POST /compact.
type Compaction struct {
	Files []store.Compacted `json:"files"`
}

func (a archiveAPI) compact(_ http.ResponseWriter, r *http.Request) (Compaction, error) {
	return Compact(r.Context(), a.desk)
}

// Compact rewrites the store and this instance's spool.
func Compact(ctx context.Context, e *engine.Desk) (Compaction, error) {
	if e.Moving() {
		return Compaction{}, errMoving
	}
	if _, err := e.Store.Routes(ctx); err != nil {
		return Compaction{}, err
	}
	files, err := e.Archiver.Compact(ctx)
	return Compaction{Files: files}, err
}
