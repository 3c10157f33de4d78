package intake

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const largest = 16 << 20

// content has no two pieces alike.
func content(size int) []byte {
	const text = "a line of an odd length\r\n"
	return bytes.Repeat([]byte(text), size/len(text)+1)[:size]
}

func upload(size int, length int64) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(content(size)))
	r.ContentLength = length
	return r
}

func TestBodiesOfEverySizeAreReadWhole(t *testing.T) {
	u := newUploads()
	for _, size := range []int{0, 1, smallBody, smallBody + 1, smallBody + 1 + uploadStep, 1 << 20, maxAhead + 1} {
		// An earlier handler may have replaced the body, and left the length.
		for _, length := range []int{size, -1, size / 2, size + 1} {
			body, release, err := u.read(httptest.NewRecorder(), upload(size, int64(length)), largest)
			release()
			require.NoError(t, err)
			require.True(t, bytes.Equal(content(size), body), "%d bytes, declared as %d", size, length)
			require.LessOrEqual(t, cap(body), size+2*smallBody)
		}
	}
	_, release, err := u.read(httptest.NewRecorder(), upload(1<<20+1, -1), 1<<20)
	release()
	require.ErrorContains(t, err, "larger than 1048576 bytes")
	require.Zero(t, u.room.used, "all room is given back")
	require.True(t, u.ahead.TryAcquire(aheadRoom))
}

func TestABodyWithALengthIsAllocatedOnce(t *testing.T) {
	const size = 1 << 20
	u, r := newUploads(), upload(size, size)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	body, _, err := u.read(httptest.NewRecorder(), r, largest)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	require.Equal(t, size, cap(body))
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size+size/2))
}

// fill takes all of the room but so many bytes.
func fill(t *testing.T, u uploads, free int64) (release func()) {
	s := u.room.newShare(0, 2*uploadRoom, 0)
	require.NoError(t, s.grow(t.Context(), uploadRoom-free))
	return s.release
}

func TestLargeBodiesWaitForRoomAndSmallOnesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUploads()
		read := func(size int) error {
			_, _, err := u.read(httptest.NewRecorder(), upload(size, -1), largest)
			return err
		}
		release, began := fill(t, u, 0), time.Now()
		require.NoError(t, read(smallBody))
		require.ErrorIs(t, read(smallBody+1), errNoRoom)
		require.Equal(t, patience, time.Since(began))

		time.AfterFunc(time.Second, release)
		require.NoError(t, read(smallBody+1))
	})
}

func TestAnUploadThatSharesItsConnectionDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u, began := newUploads(), time.Now()
		read := func() error {
			r := upload(smallBody+1, -1)
			r.ProtoMajor = 2
			_, release, err := u.read(httptest.NewRecorder(), r, largest)
			release()
			return err
		}
		require.NoError(t, read())
		fill(t, u, 0)
		require.ErrorIs(t, read(), errNoRoom)
		require.Zero(t, time.Since(began))
	})
}

// startUpload reads what is written to the pipe. Once that is closed, it releases the room and sends its error.
func startUpload(u uploads, length, limit int64) (*io.PipeWriter, <-chan error) {
	reader, writer := io.Pipe()
	r, done := httptest.NewRequest(http.MethodPost, "/", reader), make(chan error, 1)
	r.ContentLength = length
	go func() {
		_, release, err := u.read(pipedSender{httptest.NewRecorder(), writer}, r, limit)
		release()
		reader.Close()
		done <- err
	}()
	return writer, done
}

func TestSlowUploadsKeepNoOtherOut(t *testing.T) {
	const slow, sent = 128, 2 * smallBody
	for _, c := range []struct{ length, limit, ahead int64 }{{-1, largest, 0}, {largest, largest, 0}, {maxAhead, largest, aheadRoom}, {-1, 256 << 20, 0}} {
		synctest.Test(t, func(t *testing.T) {
			u, began, start := newUploads(), time.Now(), content(sent)
			for range slow {
				sender, _ := startUpload(u, c.length, c.limit)
				defer sender.Close()
				_, err := sender.Write(start)
				require.NoError(t, err)
			}
			synctest.Wait()
			require.LessOrEqual(t, u.room.used, slow*sent+c.ahead)
			for _, length := range []int64{-1, 1 << 20} {
				_, release, err := u.read(httptest.NewRecorder(), upload(1<<20, length), c.limit)
				release()
				require.NoError(t, err)
			}
			require.Zero(t, time.Since(began))
		})
	}
}

func TestHalfReadUploadsThatFillTheRoomAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, free = 1 << 20, 4 << 20
		u, half := newUploads(), content(size/2)
		fill(t, u, free)
		var senders sync.WaitGroup
		for range 2 * free / len(half) {
			sender, done := startUpload(u, -1, size)
			senders.Go(func() {
				_, _ = sender.Write(half)
				time.Sleep(time.Second)
				_, _ = sender.Write(half)
				sender.Close()
				assert.NoError(t, <-done)
			})
		}
		synctest.Wait()
		u.room.mu.Lock()
		assert.NotEmpty(t, u.room.waiting)
		assert.LessOrEqual(t, u.room.used, int64(uploadRoom))
		u.room.mu.Unlock()
		senders.Wait()
	})
}

func TestWaitingForRoomIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUploads()
		sender, done := startUpload(u, -1, largest)
		_, _ = sender.Write(content(smallBody + 2))
		synctest.Wait()
		time.AfterFunc(2*patience-2*time.Second, fill(t, u, largest/2))
		time.Sleep(patience - time.Second)
		_, _ = sender.Write(content(uploadStep))
		sender.Close()
		require.NoError(t, <-done)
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
