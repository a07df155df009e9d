package peer;

import org.apache.rocketmq.broker.BrokerStartup;
import org.apache.rocketmq.namesrv.NamesrvController;
import org.apache.rocketmq.namesrv.NamesrvStartup;
import org.apache.rocketmq.store.ha.DefaultHAService;

/** A name server and a broker in one JVM. Its arguments are their two files of properties. */
public class Server {
  /** RocketMQ's own would listen for replicas on every interface. */
  public static class NoReplicas extends DefaultHAService {
    @Override
    public void start() {}
  }

  public static void main(String[] arguments) throws Exception {
    NamesrvStartup.parseCommandlineAndConfigFile(new String[] {"-c", arguments[0]});
    NamesrvController names = NamesrvStartup.createNamesrvController();
    names.initialize();
    // Its own start would keep trying to reach itself at an address that is not loopback.
    names.getRemotingServer().start();
    BrokerStartup.main(new String[] {"-c", arguments[1]});
    while (names.getRouteInfoManager().getAllTopicList().getTopicList().isEmpty()) {
      Thread.sleep(100);
    }
    System.out.println("the broker is registered");
  }
}
