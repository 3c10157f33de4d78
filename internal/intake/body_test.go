package intake

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

const largest = 16 << 20

func upload(size int, length int64) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(bytes.Repeat([]byte("x"), size)))
	r.ContentLength = length
	return r
}

func TestBodiesOfEverySizeAreReadWhole(t *testing.T) {
	u := newUploads()
	for _, size := range []int{0, 1, smallBody, smallBody + 1, smallBody + 1 + uploadStep, 1 << 20} {
		for _, length := range []int64{int64(size), -1} {
			body, release, err := u.read(httptest.NewRecorder(), upload(size, length), 1<<20)
			release()
			require.NoError(t, err)
			require.Len(t, body, size)
			require.LessOrEqual(t, cap(body), size+2*smallBody)
		}
	}
	_, release, err := u.read(httptest.NewRecorder(), upload(1<<20+1, -1), 1<<20)
	release()
	require.ErrorContains(t, err, "larger than 1048576 bytes")
	require.True(t, u.room.TryAcquire(uploadRoom), "all room is given back")
}

func TestLargeBodiesWaitForRoomAndSmallOnesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUploads()
		read := func(size int) (func(), error) {
			_, release, err := u.read(httptest.NewRecorder(), upload(size, -1), largest)
			return release, err
		}
		var release func()
		for range uploadRoom / largest {
			var err error
			release, err = read(smallBody + 1)
			require.NoError(t, err)
		}
		began := time.Now()
		_, err := read(smallBody)
		require.NoError(t, err)
		_, err = read(smallBody + 1)
		require.ErrorIs(t, err, errNoRoom)
		require.Equal(t, patience, time.Since(began))

		time.AfterFunc(time.Second, release)
		_, err = read(smallBody + 1)
		require.NoError(t, err)
	})
}

func TestAnUploadThatSharesItsConnectionDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u, began := newUploads(), time.Now()
		read := func() error {
			r := upload(smallBody+1, -1)
			r.ProtoMajor = 2
			_, _, err := u.read(httptest.NewRecorder(), r, largest)
			return err
		}
		for range uploadRoom / largest {
			require.NoError(t, read())
		}
		require.ErrorIs(t, read(), errNoRoom)
		require.Zero(t, time.Since(began))
	})
}

// pipedSender is a connection whose read deadline ends its body.
type pipedSender struct {
	*httptest.ResponseRecorder
	body *io.PipeWriter
}

func (s pipedSender) SetReadDeadline(time.Time) error {
	return s.body.CloseWithError(os.ErrDeadlineExceeded)
}

func TestOnlyAStalledUploadIsCutOff(t *testing.T) {
	for pause, stalls := range map[time.Duration]bool{patience - time.Second: false, patience + time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			reader, writer := io.Pipe()
			sent := make(chan struct{})
			go func() {
				defer close(sent)
				for range 4 {
					_, _ = writer.Write(make([]byte, uploadStep))
					time.Sleep(pause)
				}
				_, _ = writer.Write(make([]byte, 1))
				writer.Close()
			}()
			_, _, err := newUploads().read(pipedSender{httptest.NewRecorder(), writer}, httptest.NewRequest(http.MethodPost, "/", reader), largest)
			<-sent
			if stalls {
				require.ErrorContains(t, err, "the upload stalled")
			} else {
				require.NoError(t, err)
			}
		})
	}
}

func TestCompressedBodiesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u, zipped := newUploads(), upload(0, 0)
		zipped.Header.Set("Content-Encoding", "gzip")
		for range maxDecoding {
			_, err := u.decode(zipped, nil)
			require.NoError(t, err)
		}
		_, err := u.decode(upload(0, 0), make([]byte, smallBody))
		require.NoError(t, err)
		_, err = u.decode(upload(0, 0), make([]byte, smallBody+1))
		require.ErrorIs(t, err, errNoRoom)
	})
}
