package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MirrorFlow is one direction of a mirror. Each copy is named Alias, a dot, and the topic's name.
type MirrorFlow struct {
	Alias    string
	From, To []string // brokers
	Topics   []string // which must exist
}

// StartMirrorMaker runs MirrorMaker 2's connector for each flow, with its files in dir. The caller kills it.
// It never saves its offsets, so each start repeats every record, as one after a crash repeats the latest.
func StartMirrorMaker(dir string, flows ...MirrorFlow) (*Process, error) {
	jars, err := FindInstalled("mirror")
	if err != nil {
		return nil, err
	}
	java, err := FindJava()
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	const bytes = "org.apache.kafka.connect.converters.ByteArrayConverter"
	files := []map[string]string{{
		"bootstrap.servers":            strings.Join(flows[0].To, ","),
		"listeners":                    "http://" + address(port),
		"plugin.discovery":             "service_load",
		"offset.storage.file.filename": filepath.Join(dir, "mirror.offsets"),
		"offset.flush.interval.ms":     "86400000",
		"key.converter":                bytes,
		"value.converter":              bytes,
	}}
	for _, flow := range flows {
		files = append(files, map[string]string{
			"name":                                flow.Alias,
			"connector.class":                     "org.apache.kafka.connect.mirror.MirrorSourceConnector",
			"source.cluster.alias":                flow.Alias,
			"source.cluster.bootstrap.servers":    strings.Join(flow.From, ","),
			"target.cluster.bootstrap.servers":    strings.Join(flow.To, ","),
			"producer.override.bootstrap.servers": strings.Join(flow.To, ","),
			"topics":                              strings.Join(flow.Topics, ","),
			"replication.factor":                  "1",
			"emit.offset-syncs.enabled":           "false",
			"sync.topic.acls.enabled":             "false",
		})
	}
	args := slices.Concat(smallJVM, []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(jars, "*"), "org.apache.kafka.connect.cli.ConnectStandalone"})
	for _, settings := range files {
		path := filepath.Join(dir, "mirror-"+settings["name"]+".properties")
		if err := os.WriteFile(path, JavaProperties(settings), 0o600); err != nil {
			return nil, err
		}
		args = append(args, path)
	}
	return StartProcess(filepath.Join(dir, "mirror.log"), java, args...)
}
