package rung.spark;

import java.security.SecureRandom;
import java.util.HexFormat;
import org.apache.logging.log4j.util.PropertySource;

/**
 * Turns Spark's authentication on, with a new secret, unless the user has set either.
 *
 * <p>The driver opens its port before it loads a cluster manager, and Spark has no earlier hook.
 * Log4j loads its property sources as the JVM starts, so this is one that has no properties.
 */
public final class Authentication implements PropertySource {
  static final String ENABLED = "spark.authenticate";
  static final String SECRET = "spark.authenticate.secret";

  static {
    byte[] secret = new byte[32];
    new SecureRandom().nextBytes(secret);
    System.getProperties().putIfAbsent(ENABLED, "true");
    System.getProperties().putIfAbsent(SECRET, HexFormat.of().formatHex(secret));
    // The web UI has no login. If the user turns it on, a visitor still cannot stop the application's work.
    System.getProperties().putIfAbsent("spark.ui.enabled", "false");
    System.getProperties().putIfAbsent("spark.ui.killEnabled", "false");
  }

  @Override
  public int getPriority() {
    return Integer.MAX_VALUE;
  }
}
