import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.retry.ExponentialBackoffRetry;
import org.apache.curator.utils.CloseableUtils;
import org.apache.curator.utils.ThreadUtils;

/**
 * The Java side of what contender-process.ts describes. The session's length comes from Curator's
 * own system property. Every other thread is a daemon, so a throw in main ends the JVM.
 */
public final class CuratorContender {
  private static boolean hasLed;

  public static void main(String[] args) throws Exception {
    CuratorFramework client =
        CuratorFrameworkFactory.newClient(args[0], new ExponentialBackoffRetry(1000, 3));
    LeaderLatch latch = new LeaderLatch(client, "/curator/" + args[1]);
    client.start();
    latch.start();
    Runnable close =
        () -> {
          CloseableUtils.closeQuietly(latch);
          client.close();
        };

    // The first line is slow to format, which must not fall into a takeover.
    reading(0, 0);
    Executors.newSingleThreadScheduledExecutor(ThreadUtils.newThreadFactory("probe"))
        .scheduleWithFixedDelay(
            () -> probe(latch), 0, Long.parseLong(args[2]), TimeUnit.MILLISECONDS);

    while (latch.getOurPath() == null) Thread.sleep(10);
    System.out.println("up");
    while (latch.getParticipants().size() > 2) Thread.sleep(250);
    System.out.println("ready");

    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
    for (String command; (command = commands.readLine()) != null; ) {
      switch (command) {
        case "throw":
          throw new IllegalStateException("uncaught");
        case "close":
          close.run();
          break;
        default:
          Runtime.getRuntime().addShutdownHook(new Thread(close));
          System.out.println("hooked");
      }
    }
  }

  private static void probe(LeaderLatch latch) {
    long before = System.nanoTime();
    boolean leads = latch.hasLeadership();
    if (leads) System.out.println(reading(before, System.nanoTime()));
    else if (hasLed) System.out.println("lost");
    hasLed = leads;
  }

  private static String reading(long beforeNanos, long afterNanos) {
    return "led " + beforeNanos / 1e6 + " " + afterNanos / 1e6;
  }
}
