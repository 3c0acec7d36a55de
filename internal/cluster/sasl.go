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
	"sync/atomic"
	"time"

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

// refusedTokenPause spares the endpoint while a broker refuses each token that it issues.
const refusedTokenPause = 10 * time.Second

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

	// All clients of a login share the endpoint's token.
	issued struct {
		sync.Mutex
		token *oauth2.Token
		at    time.Time
	}
	refused atomic.Bool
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
	return bearer{login: s, Mechanism: oauth.Oauth(func(ctx context.Context) (auth oauth.Auth, err error) {
		if auth.Extensions = s.Extensions; s.TokenFile != "" {
			auth.Token, err = s.readToken()
		} else {
			auth.Token, err = s.fetchToken(ctx, trust)
		}
		return auth, err
	})}
}

func (s *SASL) readToken() (string, error) {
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
type bearer struct {
	sasl.Mechanism
	login *SASL
}

func (b bearer) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	_, greeting, err := b.Mechanism.Authenticate(ctx, host)
	return b, greeting, err
}

// Challenge takes the broker's answer, which is empty unless it is a refusal (RFC 7628).
func (b bearer) Challenge(answer []byte) (done bool, reply []byte, err error) {
	if len(answer) > 0 {
		b.login.refused.Store(true)
		return false, nil, errTokenRefused
	}
	return true, nil, nil
}

// fetchToken asks the endpoint only once the last token is about to expire, or has been refused.
func (s *SASL) fetchToken(ctx context.Context, trust *TLS) (string, error) {
	s.issued.Lock()
	defer s.issued.Unlock()
	// A token that does not say when it expires is used once.
	refused := s.refused.Load() && time.Since(s.issued.at) > refusedTokenPause
	if token := s.issued.token; token.Valid() && !token.Expiry.IsZero() && !refused {
		return token.AccessToken, nil
	}
	client, err := issuerClient(trust)
	if err != nil {
		return "", err
	}
	defer client.CloseIdleConnections()
	flow := clientcredentials.Config{TokenURL: s.TokenURL, ClientID: s.ClientID, ClientSecret: s.ClientSecret, Scopes: s.Scopes}
	if s.Audience != "" {
		flow.EndpointParams = url.Values{"audience": {s.Audience}}
	}
	token, err := flow.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err != nil {
		return "", explainIssuer(err)
	}
	s.issued.token, s.issued.at = token, time.Now()
	s.refused.Store(false)
	return token.AccessToken, nil
}

// issuerClient trusts the brokers' authority beside the system's, and takes the secret to no other address than the one given.
func issuerClient(trust *TLS) (*http.Client, error) {
	authorities, err := x509.SystemCertPool()
	if err == nil && trust != nil && trust.CAFile != "" {
		err = trust.addAuthorities(authorities)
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
