package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"
)

const dialTimeout = 10 * time.Second

// TLS names PEM files. With none, brokers are verified against the system's authorities.
type TLS struct {
	CAFile            string
	CertFile, KeyFile string // for mutual TLS
	ServerName        string // replaces each broker's host in the check of its certificate
}

func (t *TLS) dial(ctx context.Context, network, address string) (net.Conn, error) {
	config, err := t.load()
	if err != nil {
		return nil, err
	}
	conn, err := (&tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: config}).DialContext(ctx, network, address)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.As(err, new(tls.RecordHeaderError)) {
		// Not wrapped, or the client would put its own guess in place of this one.
		return nil, errors.New(address + " did not answer the TLS handshake: is that the broker's TLS port? If it has none, remove `tls`")
	}
	return conn, err
}

func (t *TLS) load() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName}
	if t.CAFile != "" {
		config.RootCAs = x509.NewCertPool()
		if err := t.addAuthorities(config.RootCAs); err != nil {
			return nil, err
		}
	}
	if t.CertFile == "" {
		return config, nil
	}
	chain, errChain := readFile("tls.cert_file", t.CertFile)
	key, errKey := readFile("tls.key_file", t.KeyFile)
	if err := errors.Join(errChain, errKey); err != nil {
		return nil, err
	}
	// This is no final error, since a rotation may have replaced only one of the two so far.
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("tls.cert_file and tls.key_file must be a certificate and its key, in PEM and with no passphrase: %w", err)
	}
	// Left to choose, Go would withhold a certificate of an authority that the broker does not name, and hide the cause.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return config, nil
}

func (t *TLS) addAuthorities(pool *x509.CertPool) error {
	authorities, err := readFile("tls.ca_file", t.CAFile)
	if err == nil && !pool.AppendCertsFromPEM(authorities) {
		return errors.New("tls.ca_file holds no certificate in PEM: convert a JKS or PKCS #12 store with `keytool -list -rfc`")
	}
	return err
}

// readFile names the key and not the path in an error, since a secret may have been typed in the path's place.
func readFile(key, path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, errors.New("cannot read the file that " + key + " names: " + failure.Err.Error())
	}
	return content, err
}
