import java.util.List;
import org.apache.spark.api.java.JavaSparkContext;

/** Its lambda runs on an executor, which therefore needs the jar too. */
public class Sum {
    public static void main(String[] arguments) {
        int factor = Integer.parseInt(arguments[0]);
        try (JavaSparkContext context = new JavaSparkContext()) {
            int sum = context.parallelize(List.of(1, 2, 3), 1).reduce((a, b) -> a + b);
            System.out.println("The sum is " + factor * sum);
        }
    }
}
