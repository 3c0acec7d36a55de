package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// The mechanisms of SASL, as Kafka spells them.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"
)

// SASL is a login.
type SASL struct {
	Mechanism          string
	Username, Password string

	// OAuthBearer takes its tokens from a file, or else from an endpoint by the client-credentials flow.
	TokenFile                        string
	TokenURL, ClientID, ClientSecret string
	Scopes                           []string
	Audience                         string
	Extensions                       map[string]string
}

func (s *SASL) mechanism(trust *TLS) sasl.Mechanism {
	switch s.Mechanism {
	case Plain:
		return plain.Auth{User: s.Username, Pass: s.Password}.AsMechanism()
	case ScramSHA256:
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha256Mechanism()
	case ScramSHA512:
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha512Mechanism()
	}
	token := s.readToken
	if s.TokenFile == "" {
		token = (&issuer{login: s, trust: trust}).token
	}
	return bearer{oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		text, err := token(ctx)
		return oauth.Auth{Token: text, Extensions: s.Extensions}, err
	})}
}

func (s *SASL) readToken(context.Context) (string, error) {
	content, err := readFile("sasl.token_file", s.TokenFile)
	token := strings.TrimSpace(string(content))
	if err == nil && !validToken.MatchString(token) {
		return "", errors.New("sasl.token_file must hold one token and nothing else")
	}
	return token, err
}

var (
	validToken = regexp.MustCompile(`^[\w.~+/-]+=*$`) // RFC 6750
	// standardCode matches the errors of RFC 6749. An endpoint's other words may repeat what it was sent.
	standardCode = regexp.MustCompile(`^(invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type|access_denied)$`)

	errTokenRefused = errors.New("the broker refused the OAuth token: check its expiry, issuer and audience, and sasl.extensions")
)

// bearer tells a refused token, which the next one may mend, from a refused password, which needs a person.
type bearer struct{ sasl.Mechanism }

func (b bearer) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	_, greeting, err := b.Mechanism.Authenticate(ctx, host)
	return b, greeting, err
}

// Challenge takes the broker's answer, which is empty unless it is a refusal (RFC 7628).
func (bearer) Challenge(answer []byte) (done bool, reply []byte, err error) {
	if len(answer) > 0 {
		return false, nil, errTokenRefused
	}
	return true, nil, nil
}

// issuer fetches tokens, and shares each among all connections until it is about to expire.
type issuer struct {
	login *SASL
	trust *TLS

	mu      sync.Mutex
	current *oauth2.Token
}

func (i *issuer) token(ctx context.Context) (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	// A token that does not say when it expires is used once.
	if i.current.Valid() && !i.current.Expiry.IsZero() {
		return i.current.AccessToken, nil
	}
	client, err := i.client()
	if err != nil {
		return "", err
	}
	defer client.CloseIdleConnections()
	flow := clientcredentials.Config{TokenURL: i.login.TokenURL, ClientID: i.login.ClientID, ClientSecret: i.login.ClientSecret, Scopes: i.login.Scopes}
	if i.login.Audience != "" {
		flow.EndpointParams = url.Values{"audience": {i.login.Audience}}
	}
	if i.current, err = flow.Token(context.WithValue(ctx, oauth2.HTTPClient, client)); err != nil {
		return "", explainIssuer(err)
	}
	return i.current.AccessToken, nil
}

// client trusts the brokers' authority beside the system's, and takes the secret to no other address than the one given.
func (i *issuer) client() (*http.Client, error) {
	authorities, err := x509.SystemCertPool()
	if err == nil && i.trust != nil && i.trust.CAFile != "" {
		err = i.trust.addAuthorities(authorities)
	}
	return &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: authorities}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       dialTimeout,
	}, err
}

// explainIssuer leaves out the URL and the endpoint's own text.
func explainIssuer(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		answer := strings.TrimSpace(fmt.Sprint("HTTP ", refusal.Response.StatusCode, " ", standardCode.FindString(refusal.ErrorCode)))
		return fmt.Errorf("sasl.token_url gave no token (%s): check it, client_id, client_secret and scopes", answer)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return errors.New("cannot reach sasl.token_url: " + failure.Err.Error())
	}
	return errors.New("the answer of sasl.token_url holds no access_token: is that the token endpoint?")
}
