import org.apache.spark.SparkConf;
import org.apache.spark.deploy.master.*;
import org.apache.spark.serializer.Serializer;

/** A recovery mode that keeps its master standing by, with no ZooKeeper to run. */
public class NeverElected extends StandaloneRecoveryModeFactory {
    public NeverElected(SparkConf conf, Serializer serializer) {
        super(conf, serializer);
    }

    public PersistenceEngine createPersistenceEngine() {
        return new BlackHolePersistenceEngine();
    }

    public LeaderElectionAgent createLeaderElectionAgent(LeaderElectable master) {
        return () -> master;
    }
}
