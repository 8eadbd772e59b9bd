/** Threads, generated code, collections and the null checks that the JVM makes with SIGSEGV. */
public class Garbage {
    public static void main(String[] arguments) {
        long sum = java.util.stream.IntStream.range(0, 3_000_000).parallel().mapToLong(i -> {
            String text = i % 100_000 == 99_999 ? null : Integer.toString(i);
            try {
                return text.length();
            } catch (NullPointerException error) {
                return 0;
            }
        }).sum();
        System.out.println(sum);
    }
}
