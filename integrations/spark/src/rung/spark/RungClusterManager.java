package rung.spark;

import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.ExternalClusterManager;
import org.apache.spark.scheduler.SchedulerBackend;
import org.apache.spark.scheduler.TaskScheduler;
import org.apache.spark.scheduler.TaskSchedulerImpl;

/** Serves {@code --master spark-rung}. spark-submit refuses a name that does not begin with "spark". */
public final class RungClusterManager implements ExternalClusterManager {
  private static final String MASTER = "spark-rung";

  @Override
  public boolean canCreate(String master) {
    return master.equals(MASTER);
  }

  @Override
  public TaskScheduler createTaskScheduler(SparkContext context, String master) {
    SparkConf conf = context.conf();
    if (!conf.contains(Authentication.ENABLED)) {
      throw new IllegalStateException("Spark's authentication is off, so any task could run code as you; put rung-spark.jar in "
          + "--driver-class-path, and let SparkConf load its defaults");
    }
    // Executors on one host cannot read each other's directories.
    conf.set("spark.shuffle.readHostLocalDisk", "false");
    if (!conf.contains("spark.executor.instances")) {
      conf.setIfMissing("spark.dynamicAllocation.enabled", "true");
    }
    // The first executor then starts while the driver is still planning.
    if (conf.getInt("spark.dynamicAllocation.minExecutors", 0) == 0) {
      conf.setIfMissing("spark.dynamicAllocation.initialExecutors", "1");
    }
    return new TaskSchedulerImpl(context);
  }

  @Override
  public SchedulerBackend createSchedulerBackend(SparkContext context, String master, TaskScheduler scheduler) {
    return new RungBackend((TaskSchedulerImpl) scheduler, context);
  }

  @Override
  public void initialize(TaskScheduler scheduler, SchedulerBackend backend) {
    ((TaskSchedulerImpl) scheduler).initialize(backend);
  }
}
