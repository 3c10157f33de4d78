package intake

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/monitor"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

// sized is an answer that takes no memory.
type sized int

func (s *sized) Unread() int { return int(*s) }
func (s *sized) Abandon()    { *s = 0 }

func TestTheSlowestReadersMakeRoom(t *testing.T) {
	const third = downloadRoom / 3
	var d downloads
	answers := []sized{1, third, third, third, third}
	for i := range 4 {
		d.add(&answers[i])
	}
	d.advance(&answers[1])
	d.add(&answers[4])
	require.Equal(t, []sized{1, third, 0, third, third}, answers)
}

// pipedReader is a sender that takes its answer only as the pipe is read.
type pipedReader struct {
	*httptest.ResponseRecorder
	body *io.PipeWriter
}

func (r pipedReader) Write(p []byte) (int, error) { return r.body.Write(p) }

func TestALargeReplyComesWholeOrIsCutOff(t *testing.T) {
	reply := &event.Reply{Status: http.StatusOK, Body: content(3*smallAnswer + 1)}
	for _, crowded := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			h, aborted := NewHandler(route.New("r"), zap.NewNop(), metrics.New(), nil), make(chan any, 1)
			reader, writer := io.Pipe()
			go func() {
				defer writer.Close()
				defer func() { aborted <- recover() }()
				h.answer(pipedReader{httptest.NewRecorder(), writer}, upload(0, 0), delivery.Answer{Result: delivery.Duplicate, Reply: reply})
			}()
			synctest.Wait()
			if crowded {
				h.downloads.add(new(sized(downloadRoom)))
			}
			got, err := io.ReadAll(reader)
			require.NoError(t, err)
			require.Equal(t, !crowded, bytes.Equal(reply.Body, got))
			if crowded {
				require.Equal(t, http.ErrAbortHandler, <-aborted)
			} else {
				require.Nil(t, <-aborted)
				require.Empty(t, h.downloads.open)
			}
		})
	}
}

func TestAnUnreadAnswerKeepsNothingOfItsStoredReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHandler(route.New("r"), zap.NewNop(), metrics.New(), nil)
		reader, writer := io.Pipe()
		defer reader.Close()
		w, record := pipedReader{httptest.NewRecorder(), writer}, make(chan weak.Pointer[byte], 1)
		go func() {
			stored := string(content(2 * smallAnswer))
			record <- weak.Make(unsafe.StringData(stored))
			reply := &event.Reply{Status: http.StatusOK, Header: http.Header{stored[:1]: {stored[2:6]}}, Body: []byte(stored)}
			h.answer(w, upload(0, 0), delivery.Answer{Result: delivery.Duplicate, Reply: reply})
		}()
		synctest.Wait()
		runtime.GC()
		require.Nil(t, (<-record).Value())
		require.Subset(t, w.Header(), http.Header{"a": {"line"}})
	})
}

// copyingStore keeps none of a caller's memory, as the file's journal may.
type copyingStore struct{ store.Store }

func (s copyingStore) Admit(ctx context.Context, l store.Limits, a store.Admission) (store.Admitted, error) {
	a.Event = new(*a.Event)
	a.Event.Body = bytes.Clone(a.Event.Body)
	return s.Store.Admit(ctx, l, a)
}

func TestASenderThatWaitsOrDoesNotReadHoldsNoBody(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Client.Store = copyingStore{r.Client.Store}
		r.Pool.Handlers[event.AttemptTask] = func(*route.Route, store.Job) {}
		meter := (&monitor.Monitor{Client: r.Client, Memory: new(monitor.Memory)}).Meter()
		receiver := &delivery.Receiver{Pool: r.Pool, Senders: new(delivery.Senders), Traffic: meter}
		h, forms := NewHandler(r.Route, zap.NewNop(), metrics.New(), new(notice.Board)), make(chan weak.Pointer[byte], 2)
		h.Ignore = func(_ *http.Request, body *Body) bool {
			forms <- weak.Make(&body.json()[0])
			forms <- weak.Make(&body.raw[0])
			return false
		}
		var packed bytes.Buffer
		packer, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
		_, _ = packer.Write([]byte(strconv.Quote(string(content(2 * smallBody)))))
		r.NoError(packer.Close())

		reader, writer := io.Pipe()
		// The first waits for its event's result, and its copy to be read.
		for range 2 {
			request := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(packed.Bytes()))
			request.Header = http.Header{"Content-Encoding": {"gzip"}, "Idempotency-Key": {"k"}}
			go h.Serve(receiver, pipedReader{httptest.NewRecorder(), writer}, request, Origin{})
			synctest.Wait()
			runtime.GC()
			r.Nil((<-forms).Value(), "unpacked")
			r.Nil((<-forms).Value(), "as it came")
			h.uploads.room.mu.Lock()
			r.Zero(h.uploads.room.used)
			h.uploads.room.mu.Unlock()
		}
		reader.Close()
		workertest.Pass(r.Route.Wait)
	})
}
