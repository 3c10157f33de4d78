package n8n

import (
	"context"
	"sync"
)

// maxDetails is how many executions are remembered for sure. As many again may be.
const maxDetails = 20_000

// details remembers what the data of executions has told, so that each is read once while it runs and once if it fails.
type details struct {
	client *Client

	mu           sync.Mutex
	newer, older map[string]Execution
	// reading has a channel for each read under way, which is closed at its end.
	reading map[string]chan struct{}
}

// Known is Read without a call. It reports false if Read would need one.
func (d *details) Known(x Execution) (Execution, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.current(x)
}

// current joins what has been read of an execution with its status in a list, of which either may be the later.
func (d *details) current(x Execution) (Execution, bool) {
	read, known := d.known(x)
	if !known || x.Failed() && read.State != x.State {
		return Execution{}, false
	}
	if read.Unfinished() || x.State == StatusSuccess {
		x.CreatedAt, x.WorkflowName, x.Trace = read.CreatedAt, read.WorkflowName, read.Trace
		return x, true
	}
	return read, true
}

func (d *details) known(x Execution) (Execution, bool) {
	read, ok := d.newer[x.Execution]
	if !ok {
		read, ok = d.older[x.Execution]
	}
	// Ids start over in a new database.
	if !ok || read.Workflow != x.Workflow || !x.CreatedAt.IsZero() && !x.CreatedAt.Equal(read.CreatedAt) {
		return Execution{}, false
	}
	return read, true
}

// Read returns an execution with what its data tells. It asks n8n only the first time, and once more after a failure.
func (d *details) Read(ctx context.Context, x Execution) (Execution, error) {
	for {
		d.mu.Lock()
		if read, known := d.current(x); known {
			d.mu.Unlock()
			return read, nil
		}
		other, busy := d.reading[x.Execution]
		if !busy {
			return d.fetch(ctx, x.Execution)
		}
		d.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return Execution{}, ctx.Err()
		}
	}
}

// fetch is called with the lock, and gives it up.
func (d *details) fetch(ctx context.Context, id string) (Execution, error) {
	done := make(chan struct{})
	defer close(done)
	if d.reading == nil {
		d.reading = map[string]chan struct{}{}
	}
	d.reading[id] = done
	d.mu.Unlock()

	x, err := d.client.get(ctx, id)

	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.reading, id)
	if err != nil {
		return Execution{}, err
	}
	// The data may have been erased since it was first read.
	if earlier, known := d.known(x); known && x.Anonymous() && earlier.Trace != (Trace{}) {
		x.Trace = earlier.Trace
	}
	d.keep(x)
	return x, nil
}

// Attribute notes whose an anonymous execution is, so that no other event takes it.
func (d *details) Attribute(x Execution, origin Origin) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if read, known := d.known(x); known && read.Anonymous() {
		read.Origin = origin
		d.keep(read)
	}
}

func (d *details) keep(x Execution) {
	if d.newer == nil || len(d.newer) >= maxDetails {
		d.newer, d.older = map[string]Execution{}, d.newer
	}
	d.newer[x.Execution] = x
}

func (d *details) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.newer, d.older = nil, nil
}
