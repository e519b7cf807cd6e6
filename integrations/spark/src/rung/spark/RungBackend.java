package rung.spark;

import static scala.jdk.javaapi.CollectionConverters.asJava;

import java.util.HashSet;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.spark.SparkContext;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.scheduler.ExecutorExited;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorAdded;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import org.apache.spark.scheduler.cluster.SchedulerBackendUtils;
import org.apache.spark.util.ThreadUtils;
import scala.Option;
import scala.collection.immutable.Map;
import scala.collection.immutable.Seq;
import scala.concurrent.Future;

/** Keeps as many executors as Spark wants. Each is a task of the application's one Rung job. */
final class RungBackend extends CoarseGrainedSchedulerBackend implements Pool.Listener {
  private static final String PREFIX = "executor-";
  /** At most this many executors wait for room, or as many as already run. Spark may want one for each of its tasks. */
  private static final int MOST_WAITING = 8;
  /** This many in a row that fail before they reach the driver end the application. */
  private static final int MOST_FALSE_STARTS = 4;

  private final TaskSchedulerImpl scheduler;
  private final SparkContext context;
  private final Launch launch;
  private final Pool pool;
  private volatile boolean stopping;

  /** Owns the fields below. Spark calls in with its locks held, and the pool blocks while the RM is away. */
  private final ExecutorService owner = Executors.newSingleThreadExecutor(ThreadUtils.namedThreadFactory("rung-executors"));
  private final TreeSet<Integer> waiting = new TreeSet<>();
  private final Set<Integer> running = new HashSet<>();
  private int wanted;
  private int lastId;
  private int falseStarts;

  RungBackend(TaskSchedulerImpl scheduler, SparkContext context) {
    super(scheduler, context.env().rpcEnv());
    this.scheduler = scheduler;
    this.context = context;
    launch = new Launch(context);
    pool = new Pool(launch.poolCommand());
  }

  @Override
  public String applicationId() {
    return "rung-" + pool.job + "-" + context.startTime();
  }

  /**
   * Spark would blame the tasks of any executor that disconnects. This holds the blame back until the pool says why it ended.
   */
  @Override
  public DriverEndpoint createDriverEndpoint() {
    return new DriverEndpoint() {
      @Override
      public void onDisconnected(RpcAddress address) {
        Option<String> executor = addressToExecutorId().get(address);
        if (executor.isDefined()) {
          disableExecutor(executor.get());
        }
      }
    };
  }

  @Override
  public void start() {
    super.start();
    System.err.println("rung: the executors are in job " + pool.job);
    // Executors fetch it as they start, which may be before Spark sets it.
    context.conf().set("spark.app.id", applicationId());
    context.addSparkListener(new SparkListener() {
      @Override
      public void onExecutorAdded(SparkListenerExecutorAdded event) {
        change(() -> arrived(Integer.parseInt(event.executorId())));
      }
    });
    pool.listen(this);
    change(() -> wanted = SchedulerBackendUtils.getInitialTargetExecutorNumber(context.conf(), 2));
  }

  @Override
  public void stop() {
    stopping = true;
    try {
      super.stop();
    } finally {
      pool.close();
    }
  }

  @Override
  public Future<Object> doRequestTotalExecutors(Map<ResourceProfile, Object> totals) {
    change(() -> wanted = asJava(totals).values().stream().mapToInt(total -> (Integer) total).sum());
    return Future.successful(true);
  }

  @Override
  public Future<Object> doKillExecutors(Seq<String> executors) {
    change(() -> asJava(executors).forEach(executor -> dismiss(Integer.parseInt(executor))));
    return Future.successful(true);
  }

  @Override
  public void ended(String name, boolean failed, int exitCode, String reason) {
    int id = Integer.parseInt(name.substring(PREFIX.length()));
    change(() -> {
      running.remove(id);
      boolean wasWaiting = waiting.remove(id);
      if (getExecutorIds().contains(String.valueOf(id))) {
        // One that was preempted, or lost with its node, has no exit code, and its tasks are not to blame.
        removeExecutor(String.valueOf(id), new ExecutorExited(exitCode, failed && exitCode > 0, name + ": " + reason));
      } else if (wasWaiting && failed && ++falseStarts >= MOST_FALSE_STARTS) {
        fail(falseStarts + " executors in a row failed to start (" + reason + "); `rung logs " + pool.job + " --failed` shows why");
      }
    });
  }

  @Override
  public void gone() {
    change(() -> fail("job " + pool.job + " has ended, and its executors with it; `rung status " + pool.job + "` says why"));
  }

  private void change(Runnable change) {
    owner.execute(() -> {
      if (!stopping) {
        change.run();
        reconcile();
      }
    });
  }

  private void reconcile() {
    while (!waiting.isEmpty() && waiting.size() + running.size() > wanted) {
      dismiss(waiting.last());
    }
    while (!stopping && waiting.size() + running.size() < wanted && waiting.size() < Math.max(MOST_WAITING, running.size())) {
      waiting.add(++lastId);
      pool.start(PREFIX + lastId, launch.args(applicationId(), String.valueOf(lastId)), launch.env());
    }
  }

  private void arrived(int id) {
    if (waiting.remove(id)) {
      running.add(id);
      falseStarts = 0;
    }
  }

  private void dismiss(int id) {
    if (waiting.remove(id) || running.remove(id)) {
      pool.stop(PREFIX + id);
    }
  }

  private void fail(String why) {
    stopping = true;
    System.err.println("rung: " + why);
    try {
      scheduler.error(why);
    } finally {
      context.stopInNewThread();
    }
  }
}
