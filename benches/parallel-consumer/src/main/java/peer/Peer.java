package peer;

import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelConsumerOptions.ProcessingOrder;
import io.confluent.parallelconsumer.vertx.VertxParallelStreamProcessor;
import io.vertx.core.buffer.Buffer;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Posts each record's value, with its key and its id in headers. Arguments: the topic, the service's port on
 * loopback, the concurrency, KEY or UNORDERED, and then Kafka's properties as NAME=VALUE.
 */
public class Peer {
  public static void main(String[] arguments) throws InterruptedException {
    String topic = arguments[0];
    int port = Integer.parseInt(arguments[1]);
    Properties properties = new Properties();
    properties.put("group.id", topic);
    properties.put("auto.offset.reset", "earliest");
    properties.put("enable.auto.commit", "false");
    for (String property : List.of(arguments).subList(4, arguments.length)) {
      String[] parts = property.split("=", 2);
      properties.put(parts[0], parts[1]);
    }
    ParallelConsumerOptions<String, byte[]> options =
        ParallelConsumerOptions.<String, byte[]>builder()
            .consumer(new KafkaConsumer<>(properties, new StringDeserializer(), new ByteArrayDeserializer()))
            .maxConcurrency(Integer.parseInt(arguments[2]))
            .ordering(ProcessingOrder.valueOf(arguments[3]))
            .build();
    VertxParallelStreamProcessor<String, byte[]> processor =
        VertxParallelStreamProcessor.createEosStreamProcessor(options);
    processor.subscribe(List.of(topic));
    processor.vertxHttpWebClient(
        (client, record) ->
            client
                .post(port, "127.0.0.1", "/")
                .putHeader("kafka-key", record.key())
                .putHeader("kafka-header-id", id(record.getSingleConsumerRecord()))
                .sendBuffer(Buffer.buffer(record.value())),
        sent -> {});
    Thread.currentThread().join();
  }

  private static String id(ConsumerRecord<String, byte[]> record) {
    return new String(record.headers().lastHeader("id").value());
  }
}
