import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderSelector;
import org.apache.curator.framework.recipes.leader.LeaderSelectorListenerAdapter;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryForever;

/** Holds a selector or a mutex for good. Arguments: mode, servers, path. */
public class CuratorHolder {
  public static void main(String[] args) throws Exception {
    CuratorFramework client =
        CuratorFrameworkFactory.newClient(args[1], 4000, 4000, new RetryForever(50));
    client.start();
    client.blockUntilConnected();
    System.out.println("ready");
    InterProcessMutex mutex = new InterProcessMutex(client, args[2]);
    if (args[0].equals("selector")) {
      new LeaderSelector(client, args[2], new LeaderSelectorListenerAdapter() {
        @Override
        public void takeLeadership(CuratorFramework unused) throws Exception {
          System.out.println("holds");
          Thread.sleep(Long.MAX_VALUE);
        }
      }).start();
    } else {
      mutex.acquire();
      System.out.println("holds");
    }
    Thread.sleep(Long.MAX_VALUE);
  }
}
