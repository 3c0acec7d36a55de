package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/millrace-db/millrace/internal/cluster"
)

var (
	tlsKeys    = vocabulary{built: []string{"ca_file", "cert_file", "key_file", "server_name"}}
	mechanisms = vocabulary{built: []string{cluster.Plain, cluster.ScramSHA256, cluster.ScramSHA512, cluster.OAuthBearer}}

	passwordKeys  = []string{"mechanism", "username", "password"}
	tokenFileKeys = []string{"mechanism", "token_file", "extensions"}
	tokenURLKeys  = []string{"mechanism", "token_url", "client_id", "client_secret", "scopes", "audience", "extensions"}
	saslKeys      = vocabulary{built: slices.Concat(passwordKeys, []string{"token_file"}, tokenURLKeys[1:])}

	validExtension = regexp.MustCompile(`^[A-Za-z]+$`) // RFC 7628
)

func (d *document) tls(node *yaml.Node) *cluster.TLS {
	if node.Kind == yaml.ScalarNode {
		if d.flag(node, "tls") {
			return &cluster.TLS{}
		}
		return nil
	}
	keys := d.section(node, "tls", tlsKeys)
	tls := &cluster.TLS{CAFile: keys.path("ca_file"), CertFile: keys.path("cert_file"), KeyFile: keys.path("key_file"), ServerName: keys.textOrNone("server_name")}
	if (tls.CertFile == "") != (tls.KeyFile == "") {
		d.fail(node, "tls needs both cert_file and key_file for a client certificate: they may name the same file")
	}
	return tls
}

func (d *document) sasl(node *yaml.Node) *cluster.SASL {
	keys := d.section(node, "sasl", saslKeys)
	mechanism := keys.required("mechanism")
	login := &cluster.SASL{Mechanism: strings.ToUpper(d.text(mechanism, "mechanism"))}
	if err := mechanisms.check(login.Mechanism, "mechanism", shown(mechanism)); err != nil {
		d.fail(mechanism, "%v", err)
	}
	required := func(key string) string { return d.text(keys.required(key), key) }
	switch {
	case login.Mechanism != cluster.OAuthBearer:
		keys.only(passwordKeys, "a password")
		login.Username, login.Password = required("username"), required("password")
	case keys.optional("token_file") != nil:
		keys.only(tokenFileKeys, "token_file")
		login.TokenFile = keys.path("token_file")
	case keys.optional("token_url") != nil:
		keys.only(tokenURLKeys, "token_url")
		login.TokenURL, login.ClientID, login.ClientSecret = required("token_url"), required("client_id"), required("client_secret")
		if endpoint, err := url.Parse(login.TokenURL); err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
			d.fail(keys.optional("token_url"), "token_url must be a URL that starts with https://")
		}
		login.Audience = keys.textOrNone("audience")
	default:
		d.fail(node, "OAUTHBEARER needs token_file, or token_url with client_id and client_secret")
	}
	if scopes := keys.optional("scopes"); scopes != nil {
		for _, scope := range d.items(scopes) {
			login.Scopes = append(login.Scopes, d.text(scope, "a scope"))
		}
	}
	if extensions := keys.optional("extensions"); extensions != nil {
		login.Extensions = d.extensions(extensions)
	}
	return login
}

func (d *document) extensions(node *yaml.Node) map[string]string {
	extensions := map[string]string{}
	for _, entry := range d.entries(node, "extensions") {
		if !validExtension.MatchString(entry.key.Value) || entry.key.Value == "auth" {
			d.fail(entry.key, `an extension's name holds only letters, and is not "auth"`)
		}
		extensions[entry.key.Value] = d.text(entry.value, "an extension")
	}
	return extensions
}

// only refuses the keys of sasl that a kind of login would ignore.
func (s section) only(used []string, login string) {
	for _, key := range saslKeys.built {
		if node := s.optional(key); node != nil && !slices.Contains(used, key) {
			s.document.fail(node, "a login with %s has no use for %s: remove it, or change the mechanism", login, key)
		}
	}
}

// textOrNone returns "" without the key.
func (s section) textOrNone(key string) string {
	if node := s.optional(key); node != nil {
		return s.document.text(node, key)
	}
	return ""
}

// path returns "" without the key. The file is read only where it is used, so other machines need not have it.
func (s section) path(key string) string {
	path := s.textOrNone(key)
	if strings.Contains(path, "\n") {
		s.document.fail(s.optional(key), "%s takes a file's path, not its contents", key)
	}
	if path == "" {
		return ""
	}
	return s.document.beside(path)
}
