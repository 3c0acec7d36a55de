package config

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

var (
	fileKeys  = vocabulary{built: []string{"name", "kafka", "sites", "routes"}, planned: []string{"hubs"}}
	kafkaKeys = vocabulary{built: []string{"brokers"}}

	// Without dots, <name>.<site>.trail splits in only one way; two of these fit a topic's 249 characters.
	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$`)
	validHost = regexp.MustCompile(`^[A-Za-z0-9_.:%-]+$`)
)

// Load reads and checks a file. An error starts with the path and the line at fault.
func Load(path string) (*Config, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	d, err := parseDocument(path, content)
	if err != nil {
		return nil, err
	}
	config := d.config()
	if d.err != nil {
		return nil, d.err
	}
	return config, nil
}

func (d *document) config() *Config {
	file := d.section(d.root, "the file", fileKeys)
	name := file.required("name")
	config := &Config{Name: d.text(name, "name")}
	d.checkName(name, config.Name)
	if node := file.optional("kafka"); node != nil {
		config.Kafka = d.kafka(node)
	}
	config.Sites = d.sites(file.required("sites"))
	config.Routes = d.routes(file.required("routes"), config.Sites)
	return config
}

func (d *document) checkName(node *yaml.Node, name string) {
	if !validName.MatchString(name) {
		d.fail(node, "the name %s cannot be part of a Kafka topic: use up to 100 letters (a-z, A-Z), digits, _ and -, "+
			"starting with a letter or digit", shown(node))
	}
}

func (d *document) kafka(node *yaml.Node) *Kafka {
	kafka := &Kafka{}
	for _, item := range d.list(d.section(node, "kafka", kafkaKeys).required("brokers"), "brokers") {
		broker := d.text(item, "a broker")
		if !isHostPort(broker) {
			d.fail(item, "the broker %s must be one host:port, as in brokers: [kafka1:9092, kafka2:9092]", shown(item))
		}
		kafka.Brokers = append(kafka.Brokers, broker)
	}
	return kafka
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || !validHost.MatchString(host) {
		return false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0
}
