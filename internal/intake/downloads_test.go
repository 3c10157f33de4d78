package intake

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/route"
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
