import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.util.Utf8;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Replays the Avro feed of an orders table, and prints the table.
 *
 * <pre>
 * mvn dependency:copy-dependencies -DoutputDirectory=lib
 * java -cp 'lib/*' Orders.java localhost:9092 http://localhost:8081 shop.public.orders
 * </pre>
 */
public final class Orders {
  private final String registry;
  private final GenericData types = new GenericData();
  private final Map<Integer, GenericDatumReader<GenericRecord>> readers = new HashMap<>();

  private Orders(String registry) {
    this.registry = registry;
    types.addLogicalTypeConversion(new Conversions.DecimalConversion());
    types.addLogicalTypeConversion(new TimeConversions.DateConversion());
  }

  public static void main(String[] args) throws IOException {
    if (args.length != 3) {
      System.err.println("usage: BROKERS REGISTRY TOPIC");
      System.exit(2);
    }
    new Orders(args[1])
        .replay(args[0], args[2]).values().stream().sorted().forEach(System.out::println);
  }

  /** Returns each row by its key's bytes. */
  private Map<ByteBuffer, String> replay(String brokers, String topic) throws IOException {
    // Java's default, read_uncommitted, would also see what a crash made Millrace write twice.
    Map<String, Object> settings =
        Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed");
    var bytes = new ByteArrayDeserializer();
    var orders = new HashMap<ByteBuffer, String>();
    try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
      var partitions =
          consumer.partitionsFor(topic).stream()
              .map(partition -> new TopicPartition(topic, partition.partition()))
              .toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      var ends = consumer.endOffsets(partitions);
      while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          var envelope = record.value() == null ? null : decode(record.value());
          if (envelope == null || envelope.get("after") == null) {
            orders.remove(ByteBuffer.wrap(record.key()));
          } else {
            orders.put(ByteBuffer.wrap(record.key()), describe(envelope));
          }
        }
      }
    }
    return orders;
  }

  /** Reads Confluent's wire format: a zero, the schema's id, and the Avro. */
  private GenericRecord decode(byte[] value) throws IOException {
    int id = ByteBuffer.wrap(value).getInt(1);
    if (!readers.containsKey(id)) {
      try (var reply = URI.create(registry + "/schemas/ids/" + id).toURL().openStream()) {
        var schema =
            new Schema.Parser().parse(new ObjectMapper().readTree(reply).get("schema").asText());
        readers.put(id, new GenericDatumReader<>(schema, schema, types));
      }
    }
    return readers
        .get(id)
        .read(null, DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, null));
  }

  private static String describe(GenericRecord envelope) {
    var after = (GenericRecord) envelope.get("after");
    var exact = (Map<?, ?>) envelope.get("exact");
    return Stream.of("id", "customer", "total", "due")
        .map(
            column -> {
              Object value = exact.get(new Utf8("after." + column));
              if (value == null && after.hasField(column)) {
                value = after.get(column);
              }
              return value == null ? "NULL" : value.toString();
            })
        .collect(Collectors.joining("\t"));
  }
}
