package demo;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Spends three quarters of its main thread's CPU time in heavy, and the rest in light. */
public class Split {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static volatile long sink;

    static long churn(long value) {
        for (int i = 0; i < 200_000; i++) value = value * 6364136223846793005L + (value >>> 7);
        return value;
    }

    static void heavy(double until) {
        while (THREADS.getCurrentThreadCpuTime() < until) sink = churn(sink + 1);
    }

    static void light(double until) {
        while (THREADS.getCurrentThreadCpuTime() < until) sink = churn(sink + 2);
    }

    static void nap(long milliseconds) throws InterruptedException {
        Thread.sleep(milliseconds);
    }

    public static void main(String[] arguments) throws InterruptedException {
        double nanoseconds = 1e9 * Double.parseDouble(arguments[0]);
        for (int turn = 0; turn < 2; turn++) {
            heavy(THREADS.getCurrentThreadCpuTime() + 0.375 * nanoseconds);
            light(THREADS.getCurrentThreadCpuTime() + 0.125 * nanoseconds);
        }
        nap(arguments.length > 1 ? Long.parseLong(arguments[1]) : 0);
    }
}
