import java.util.concurrent.atomic.AtomicLong;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryForever;

/**
 * Takes and releases mutexes as fast as it can, and prints a line for each 20. Arguments: servers,
 * path, the number of threads, and "new" for a new name each time or "same".
 */
public class CuratorLocker {
  public static void main(String[] args) throws Exception {
    CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryForever(50));
    client.start();
    client.blockUntilConnected();
    AtomicLong turns = new AtomicLong();
    for (int count = 0; count < Integer.parseInt(args[2]); count++) {
      // Threads that share one mutex object are all woken at each turn, which is slower.
      InterProcessMutex same = new InterProcessMutex(client, args[1]);
      new Thread(() -> {
        try {
          for (;;) {
            InterProcessMutex mutex =
                args[3].equals("new") ? new InterProcessMutex(client, args[1] + "/" + turns) : same;
            mutex.acquire();
            mutex.release();
            if (turns.incrementAndGet() % 20 == 0) System.out.println("turns");
          }
        } catch (Exception error) {
          error.printStackTrace();
          System.exit(1);
        }
      }).start();
    }
  }
}
