// Package tlsfiles builds a client's TLS settings from PEM files.
package tlsfiles

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
)

// Files names the authorities to trust, and a client certificate with its key. Each may be empty.
type Files struct{ CA, Cert, Key string }

// Load reads the files. Its errors call them ca, cert and key, after the given prefix.
func (f Files) Load(optionPrefix string) (*tls.Config, error) {
	// The error for a missing file would quote the key.
	if strings.Contains(f.CA+f.Cert+f.Key, "-----BEGIN") {
		return nil, fmt.Errorf("%[1]sca, %[1]scert and %[1]skey take the path of a file, not its content", optionPrefix)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		authorities, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, fmt.Errorf("%sca: %w", optionPrefix, err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%sca: %s holds no PEM certificate", optionPrefix, f.CA)
		}
	}
	if f.Cert+f.Key != "" {
		pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return nil, fmt.Errorf("%[1]scert and %[1]skey: %[2]w", optionPrefix, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
