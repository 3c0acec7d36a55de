import static org.apache.spark.sql.avro.functions.from_avro;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;

import java.io.IOException;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * Replays the Avro feed of a table with a primary key as the view {@code feed}, and prints the
 * first column of a query. Its arguments are the brokers, the registry, the topic and the query.
 */
public final class Replay {
  private Replay() {}

  public static void main(String[] args) throws IOException {
    try (var spark = SparkSession.builder().getOrCreate()) {
      table(spark, args[0], args[1], args[2]).createOrReplaceTempView("feed");
      spark.sql(args[3]).collectAsList().forEach(row -> System.out.println(row.get(0)));
    }
  }

  private static Dataset<Row> table(
      SparkSession spark, String brokers, String registry, String topic) throws IOException {
    var latest =
        spark
            .read()
            .format("kafka")
            .option("kafka.bootstrap.servers", brokers)
            .option("kafka.isolation.level", "read_committed")
            .option("subscribe", topic)
            .load()
            .groupBy("key")
            .agg(expr("max_by(value, offset) AS value"))
            .where("value IS NOT NULL")
            // from_avro knows nothing of the header: a zero, and the schema's id.
            .selectExpr(
                "conv(hex(substring(value, 2, 4)), 16, 10) AS id", "substring(value, 6) AS avro")
            .cache();
    var table = spark.emptyDataFrame();
    // It also takes one schema, so each version is read by itself.
    for (var version : latest.select("id").distinct().collectAsList()) {
      var id = version.getString(0);
      try (var reply =
          URI.create(registry + "/schemas/ids/" + id + "/schema").toURL().openStream()) {
        var schema = new String(reply.readAllBytes(), StandardCharsets.UTF_8);
        var rows =
            latest
                .where(col("id").equalTo(id))
                .select(from_avro(col("avro"), schema).as("envelope"))
                .where("envelope.op <> 'd'")
                .selectExpr("envelope.after.*", "envelope.exact AS _exact");
        table = table.unionByName(rows, true);
      }
    }
    return table;
  }
}
