// Package redisstore keeps events in Redis, for any number of instances.
package redisstore

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/hookguard/hookguard/internal/store"
)

// Options configure a Store.
type Options struct {
	// URL has the scheme redis or rediss, with +sentinel or +cluster for those.
	URL string
	// Prefix starts every key, and is "hookguard:" if empty.
	Prefix string
	// Replicas is how many must confirm each write.
	Replicas int
	// TLS, if set, replaces the defaults of a rediss URL.
	TLS *tls.Config
	// Now replaces Redis's clock in tests.
	Now func() time.Time
}

// Store implements store.Store.
type Store struct {
	connection
	*homes
	archive
	// lookups wait for no replica, and behind no write.
	writes, lookups *pipeliner
	sentinel        bool
	now             func() time.Time
	grace           store.Grace
}

// connection is how a store reaches Redis.
type connection struct {
	// bulk is for large values. Its timeouts are so long that only the caller's deadline counts, which allows for their size.
	client, bulk redis.UniversalClient
	prefix       string
	replicas     int
}

// Open returns a store without connecting, so that Redis may be down at the start.
func Open(o Options) (*Store, error) {
	connect, err := o.parse()
	if err != nil {
		return nil, err
	}
	c := connection{client: connect(0), bulk: connect(bulkTimeout), prefix: cmp.Or(o.Prefix, "hookguard:"), replicas: o.Replicas}
	s := &Store{connection: c, homes: &homes{conn: c}, writes: &pipeliner{connection: c}, now: o.Now, sentinel: strings.Contains(o.URL, "+sentinel://")}
	s.archive, s.lookups = archive{s}, &pipeliner{connection: c}
	s.lookups.replicas = 0
	return s, nil
}

// Check reports what is wrong with the options, without repeating the URL.
func (o Options) Check() error {
	_, err := o.parse()
	return err
}

// The parsers' own errors can quote the password.
var errURL = errors.New("the Redis URL is malformed: write redis://[user:password@]host:port/db, " +
	"redis+sentinel://host:port?master_name=name or redis+cluster://host:port, with rediss for TLS, and percent-encode the password")

// bulkTimeout is longer than store.TimeoutFor gives the largest event.
const bulkTimeout = 20 * time.Minute

// parse returns a function that makes a client. A timeout of 0 leaves those of the URL in place.
func (o Options) parse() (connect func(timeout time.Duration) redis.UniversalClient, _ error) {
	u, err := url.Parse(o.URL)
	if err != nil {
		return nil, errURL
	}
	var mode string
	u.Scheme, mode, _ = strings.Cut(u.Scheme, "+")
	switch {
	case o.TLS != nil && u.Scheme != "rediss":
		return nil, errors.New("TLS settings need a URL that starts with rediss")
	case strings.ContainsAny(o.Prefix, "{}"):
		return nil, errors.New("the prefix must have no braces, which Redis Cluster reads as a hash tag")
	case o.TLS == nil && u.Scheme == "rediss":
		// With no server name, so that each node is checked under its own.
		o.TLS = &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: u.Query().Get("skip_verify") == "true"}
	}
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch mode {
	case "":
		if c, err := redis.ParseURL(u.String()); err == nil {
			c.ContextTimeoutEnabled, c.DialerRetries, c.TLSConfig, c.MaintNotificationsConfig = true, 1, o.TLS, quiet
			return func(timeout time.Duration) redis.UniversalClient {
				own := *c
				own.ReadTimeout, own.WriteTimeout = cmp.Or(timeout, c.ReadTimeout), cmp.Or(timeout, c.WriteTimeout)
				return redis.NewClient(&own)
			}, nil
		}
	case "sentinel":
		// A replica's answers may be stale.
		if c, err := redis.ParseFailoverURL(u.String()); err == nil && c.MasterName != "" && !c.ReplicaOnly && !c.RouteByLatency && !c.RouteRandomly {
			c.ContextTimeoutEnabled, c.DialerRetries, c.TLSConfig = true, 1, o.TLS
			return func(timeout time.Duration) redis.UniversalClient {
				own := *c
				own.ReadTimeout, own.WriteTimeout = cmp.Or(timeout, c.ReadTimeout), cmp.Or(timeout, c.WriteTimeout)
				return redis.NewFailoverClient(&own)
			}, nil
		}
	case "cluster":
		if c, err := redis.ParseClusterURL(u.String()); err == nil && !c.ReadOnly && !c.RouteByLatency && !c.RouteRandomly {
			c.ContextTimeoutEnabled, c.DialerRetries, c.TLSConfig, c.MaintNotificationsConfig = true, 1, o.TLS, quiet
			return func(timeout time.Duration) redis.UniversalClient {
				own := *c
				own.ReadTimeout, own.WriteTimeout = cmp.Or(timeout, c.ReadTimeout), cmp.Or(timeout, c.WriteTimeout)
				return redis.NewClusterClient(&own)
			}, nil
		}
	}
	return nil, errURL
}

// Close implements store.Store.
func (s *Store) Close() error { return errors.Join(s.client.Close(), s.bulk.Close()) }
