// This program replays the Avro feed of an orders table, and prints the table.
//
//	go run ./examples/go localhost:9092 http://localhost:8081 shop.public.orders
package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"math/big"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

type record = map[string]any

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: BROKERS REGISTRY TOPIC")
	}
	orders, err := replay(context.Background(), os.Args[1], os.Args[2], os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	for _, line := range slices.Sorted(maps.Values(orders)) {
		fmt.Println(line)
	}
}

// replay returns each row by its key's bytes.
func replay(ctx context.Context, brokers, registryURL, topic string) (map[string]string, error) {
	registry, err := sr.NewClient(sr.URLs(registryURL))
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords()) // A partition ends with a transaction's marker.
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	if err := ends.Error(); err != nil {
		return nil, err
	}
	unread := ends[topic]
	maps.DeleteFunc(unread, func(_ int32, end kadm.ListedOffset) bool { return end.Offset == 0 })

	orders, schemas := map[string]string{}, decoder{registry, map[int]*goavro.Codec{}}
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for r := range fetches.RecordsAll() {
			if r.Offset+1 >= unread[r.Partition].Offset {
				delete(unread, r.Partition)
			}
			if r.Attrs.IsControl() {
				continue
			}
			delete(orders, string(r.Key))
			if r.Value == nil { // a tombstone
				continue
			}
			envelope, err := schemas.decode(ctx, r.Value)
			if err != nil {
				return nil, err
			}
			if envelope["op"] != "d" {
				orders[string(r.Key)] = describe(envelope)
			}
		}
	}
	return orders, nil
}

type decoder struct {
	registry *sr.Client
	codecs   map[int]*goavro.Codec
}

func (d decoder) decode(ctx context.Context, value []byte) (record, error) {
	id, body, err := new(sr.ConfluentHeader).DecodeID(value)
	if err != nil {
		return nil, err
	}
	if d.codecs[id] == nil {
		schema, err := d.registry.SchemaByID(ctx, id)
		if err != nil {
			return nil, err
		}
		if d.codecs[id], err = goavro.NewCodec(schema.Schema); err != nil {
			return nil, err
		}
	}
	native, _, err := d.codecs[id].NativeFromBinary(body)
	envelope, _ := native.(record)
	return envelope, err
}

func describe(envelope record) string {
	var texts []string
	for _, column := range []string{"id", "customer", "total", "due"} {
		value, found := envelope["exact"].(record)["after."+column]
		if !found {
			value = unwrap(unwrap(envelope["after"]).(record)[column])
		}
		switch typed := value.(type) {
		case nil:
			value = "NULL"
		case *big.Rat:
			value = typed.FloatString(2)
		case time.Time:
			value = typed.Format(time.DateOnly)
		}
		texts = append(texts, fmt.Sprint(value))
	}
	return strings.Join(texts, "\t")
}

// unwrap takes an optional value out of the map that goavro puts it in.
func unwrap(union any) any {
	branches, _ := union.(record)
	for _, value := range branches {
		return value
	}
	return nil
}
