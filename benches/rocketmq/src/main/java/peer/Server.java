package peer;

import org.apache.rocketmq.broker.BrokerStartup;
import org.apache.rocketmq.namesrv.NamesrvStartup;
import org.apache.rocketmq.store.ha.DefaultHAService;

/** A name server and a broker in one JVM. Its arguments are their two files of properties. */
public class Server {
  /** RocketMQ's own would listen for replicas on every interface. */
  public static class NoReplicas extends DefaultHAService {
    @Override
    public void start() {}
  }

  public static void main(String[] arguments) {
    NamesrvStartup.main(new String[] {"-c", arguments[0]});
    BrokerStartup.main(new String[] {"-c", arguments[1]});
  }
}
