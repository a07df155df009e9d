package peer;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/**
 * Sends a record for each line of its input, and prints when each is acknowledged and consumed. A
 * line is {@code ID DUE_US now}, {@code ID DUE_US timer}, or {@code ID DUE_US LEVEL}. Its arguments
 * are the name server, the number of queues and the size of a value.
 */
public class Client {
  private static final String TOPIC = "orders";
  private static final Queue<String> LINES = new ConcurrentLinkedQueue<>();

  private record Acknowledgement(String id, long dueUs) implements SendCallback {
    @Override
    public void onSuccess(SendResult result) {
      boolean stored = result.getSendStatus() == SendStatus.SEND_OK;
      LINES.add(stored ? "written " + id + " " + dueUs : "refused " + id);
    }

    @Override
    public void onException(Throwable error) {
      LINES.add("refused " + id);
    }
  }

  public static void main(String[] arguments) throws Exception {
    int size = Integer.parseInt(arguments[2]);
    DefaultMQProducer producer = new DefaultMQProducer("producers");
    producer.setNamesrvAddr(arguments[0]);
    producer.setDefaultTopicQueueNums(Integer.parseInt(arguments[1]));
    producer.start();
    // The first record makes the topic. It has no key, and is not counted.
    producer.send(new Message(TOPIC, new byte[1]));
    consume(arguments[0], size);
    Executors.newSingleThreadScheduledExecutor()
        .scheduleWithFixedDelay(Client::print, 0, 200, TimeUnit.MILLISECONDS);

    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String[] words = line.split(" ");
      long dueUs = Long.parseLong(words[1]);
      Message message = new Message(TOPIC, null, words[0], valueOf(words[0], size));
      switch (words[2]) {
        case "now" -> {}
        case "timer" -> message.setDeliverTimeMs(dueUs / 1000);
        default -> message.setDelayTimeLevel(Integer.parseInt(words[2]));
      }
      producer.send(message, new Acknowledgement(words[0], dueUs));
    }
    System.exit(0);
  }

  private static void consume(String nameServer, int size) throws Exception {
    DefaultMQPushConsumer consumer = new DefaultMQPushConsumer("consumers");
    consumer.setNamesrvAddr(nameServer);
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.subscribe(TOPIC, "*");
    MessageListenerConcurrently listener =
        (messages, context) -> {
          long now = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
          for (MessageExt message : messages) {
            String id = message.getKeys();
            if (id == null) {
              LINES.add("consuming");
            } else {
              boolean intact = Arrays.equals(message.getBody(), valueOf(id, size));
              LINES.add("arrived " + id + " " + now + " " + intact);
            }
          }
          return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        };
    consumer.registerMessageListener(listener);
    consumer.start();
  }

  private static byte[] valueOf(String id, int size) {
    byte[] value = new byte[size];
    new Random(Long.parseLong(id)).nextBytes(value);
    return value;
  }

  private static void print() {
    StringBuilder text = new StringBuilder();
    for (String line; (line = LINES.poll()) != null; ) {
      text.append(line).append('\n');
    }
    System.out.print(text);
  }
}
