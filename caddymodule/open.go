package caddymodule

import (
	"github.com/caddyserver/caddy/v2"

	"github.com/hookguard/hookguard/internal/engine"
)

// backends shares each store, by its location, across reloads.
var backends = backendPool{caddy.NewUsagePool()}

type backendPool struct{ pool *caddy.UsagePool }

type pooledBackend struct{ *engine.Backend }

func (b pooledBackend) Destruct() error { return b.Close() }

// Acquire implements engine.Pool.
func (p backendPool) Acquire(l engine.Location) (*engine.Backend, error) {
	pooled, _, err := p.pool.LoadOrNew(l, func() (caddy.Destructor, error) {
		b, err := l.Open()
		if err != nil {
			return nil, err
		}
		return pooledBackend{b}, nil
	})
	if err != nil {
		return nil, err
	}
	return pooled.(pooledBackend).Backend, nil
}

// Release implements engine.Pool.
func (p backendPool) Release(l engine.Location) error {
	_, err := p.pool.Delete(l)
	return err
}
