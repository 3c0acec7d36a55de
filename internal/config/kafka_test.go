package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

func withKafka(line string) string { return strings.Replace(sample, "sites:", "  "+line+"\nsites:", 1) }

func TestSecretsComeFromFilesAndVariables(t *testing.T) {
	const password = "p@ss/w:rd #?é+100%"
	dir := t.TempDir()
	t.Setenv("PASSWORD", password)
	t.Setenv("ENCODED", "a%40b")
	files := map[string]string{
		"password": "\ufeff" + password + "\r\n", "url": "postgres://app@whole/shop\n",
		"millrace.yaml": strings.NewReplacer("hunter2", "${file:password}", "  replica: {", `  whole: {url: "${file:url}"}
  variable: {url: "postgres://app:${PASSWORD}@variable/shop"}
  encoded: {url: "postgres://app:${ENCODED}@encoded/shop"}
  replica: {`, "    lanes: 1", "    mask_key: ${file:"+filepath.Join(dir, "password")+"}",
		).Replace(withKafka(`sasl: {mechanism: scram-sha-512, username: app, password: "${file:password}"}` + "\n  tls: {ca_file: ca.pem}")),
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config, err := Load(filepath.Join(dir, "millrace.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	if kafka := config.Kafka; kafka.SASL.Password != password || kafka.SASL.Mechanism != cluster.ScramSHA512 || kafka.TLS.CAFile != filepath.Join(dir, "ca.pem") {
		t.Errorf("got %+v and %+v", kafka.SASL, kafka.TLS)
	}
	for site, want := range map[string]string{"prod": password, "variable": password, "encoded": "a@b", "whole": ""} {
		if parsed, err := session.Config(config.Sites[site].URL); err != nil || parsed.Host != site || want != "" && parsed.Password != want {
			t.Errorf("site %s has the URL %s (%v)", site, config.Sites[site].URL, err)
		}
	}
}

func TestTopicsAndMirrors(t *testing.T) {
	config := mustLoad(t, withKafka("topics: {replicas: 5, min_in_sync: 3, trail_retention: forever, loads_retention: 1.5d}")+
		`    mirror: {brokers: "west:9092, west2:9092", tls: True, prefix: east., return_prefix: ""}`)
	if got, want := config.Kafka.Topics, (cluster.Policy{Replicas: 5, MinInSync: 3, TrailRetention: cluster.Forever, LoadsRetention: 36 * time.Hour}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if m := config.Routes[0].Mirror; m.Brokers[1] != "west2:9092" || m.Prefix != "east." || *m.ReturnPrefix != "" || m.TLS == nil || m.Patience != defaultPatience || config.Kafka.TLS != nil {
		t.Errorf("got %+v", m)
	}
}

func TestMistakesAboutKafka(t *testing.T) {
	const plain, oauth = "sasl: {mechanism: plain, username: app, ", "sasl: {mechanism: oauthbearer, "
	for content, want := range map[string]string{
		withKafka("tls: yes"):                                                                                        `4: unknown tls value "yes"`,
		withKafka("tls: {cert_file: a.pem}"):                                                                         "4: tls needs both cert_file and key_file",
		withKafka(`tls: {cert_file: a, key_file: "hunter2\nx"}`):                                                     "4: key_file takes a file's path, not its contents",
		withKafka("sasl: {mechanism: scram-sha512}"):                                                                 `the nearest is "SCRAM-SHA-512"`,
		withKafka(plain + "}"):                                                                                       `4: sasl needs the key "password"`,
		withKafka(plain + "password: a,hunter2}"):                                                                    "4: sasl has a value where a key belongs",
		withKafka(plain + "password:hunter2}"):                                                                       "4: sasl has a value where a key belongs",
		sample + "  - {from: prod, to: lake, mask_key: a,hunter2}":                                                   "has a value where a key belongs",
		withKafka(plain + `password: "hunter2\q"}`):                                                                  "put single quotes around",
		withKafka("sasl:\n    password: *hunter2"):                                                                   "put quotes around a value that starts with ! or *",
		withKafka(plain + `password: "${file:none}"}`):                                                               "none: no such file",
		withKafka(plain + `password: "${file:}"}`):                                                                   "4: write a variable as ${NAME}, a file as ${file:PATH}",
		withKafka(plain + "password: hunter2, token_file: a}"):                                                       "4: a login with a password has no use for token_file",
		withKafka(oauth + "client_secret: hunter2}"):                                                                 "4: OAUTHBEARER needs token_file, or token_url",
		withKafka(oauth + "token_url: login/hunter2, client_id: a, client_secret: b}"):                               "4: token_url must be a URL",
		withKafka(oauth + "token_file: a, extensions: {a_b: c}}"):                                                    "4: an extension's name holds only letters",
		withKafka("topics: {replicas: 2, min_in_sync: 3}"):                                                           "4: min_in_sync is more than replicas",
		withKafka("topics: {replicas: -1}"):                                                                          "4: replicas must be a number of brokers",
		withKafka("topics: {trail_retention: 604800000}"):                                                            "4: trail_retention must be a second or more, with its unit",
		sample + "    mirror: {brokers: west:9092, prefix: east}":                                                    "15: prefix must be what the mirror puts before a topic's name, with its separator",
		strings.Replace(sample, "kafka:\n  brokers: [localhost:9092]\n", "", 1) + "    mirror: {brokers: west:9092}": "13: a mirror copies from the cluster that the kafka block names",
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
}
