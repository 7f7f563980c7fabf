// Java with known answers: `java Shares CASE SECONDS [LIBRARY]`, or `java Shares brief FILE`.
// It prints "ready" once it is warm.
import java.lang.invoke.MethodHandles;
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

public class Shares {
    static volatile long sink;
    static final Object LOCK = new Object();

    static long spin(long x, long count) {
        for (long i = 0; i < count; i++) x = x * 6364136223846793005L + (x >>> 29); // spinning
        return x;
    }

    // It varies, so that no rate of sampling keeps step with the rounds.
    static long unit;

    static long sixty(long x) { return spin(x, 6 * unit); }
    static long thirty(long x) { return spin(x, 3 * unit); }
    static long ten(long x) { return spin(x, unit); }

    static void shares() {
        unit = 10_000 + (sink >>> 50);
        sink = sixty(sink + 1); // calling sixty
        sink = thirty(sink);
        sink = ten(sink);
    }

    // Calls that are too various to inline, so most of the time is in stubs, prologues and epilogues.
    static final LongUnaryOperator[] STEPS = {x -> x + 1, x -> x * 3, x -> x ^ 5, x -> x - 7};

    static void calls() {
        long x = sink;
        for (int i = 0; i < 20_000; i++) x = STEPS[i & 3].applyAsLong(x);
        sink = x;
    }

    static native void outward();
    static void inward() { sink = spin(sink, 100_000); }

    static void pause() {
        try {
            Thread.sleep(400);
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    static void hold() {
        synchronized (LOCK) {
            sink = 1;
            pause();
        }
    }

    static void locked() {
        sink = 0;
        new Thread(Shares::hold).start();
        while (sink == 0) Thread.onSpinWait();
        synchronized (LOCK) { // waiting
            sink = 2;
        }
        pause();
    }

    public static class Guest0 implements Runnable {
        public void run() { sink = spin(sink, 1_000_000); }
    }

    // Runs a copy of Guest0 under a name that ends in `digit`, and has it unloaded.
    static void visit(char digit) throws Exception {
        byte[] bytes = Shares.class.getResourceAsStream("Shares$Guest0.class").readAllBytes();
        String text = new String(bytes, StandardCharsets.ISO_8859_1).replace("Guest0", "Guest" + digit);
        MethodHandles.Lookup lookup =
            MethodHandles.lookup().defineHiddenClass(text.getBytes(StandardCharsets.ISO_8859_1), true);
        ((Runnable) lookup.lookupClass().getConstructor().newInstance()).run();
    }

    static void first() throws Exception { visit('1'); }
    static void second() throws Exception { visit('2'); }

    static void freed() throws Exception {
        first();
        System.gc();
        second();
        System.gc();
    }

    static void parked() throws Exception {
        new java.util.concurrent.CountDownLatch(1).await(200, java.util.concurrent.TimeUnit.MILLISECONDS); // parking
        synchronized (LOCK) { LOCK.wait(200); } // on a monitor
    }

    // Once the file is there: code that has not run before, the VM's loading of it, and compiled code.
    static void brief(String file) throws Exception {
        while (!new java.io.File(file).exists()) Thread.sleep(5);
        sink = java.time.format.DateTimeFormatter.ofPattern("yyyy MMMM").format(java.time.LocalDate.now()).length();
        repeat("shares", 0.3);
    }

    static void repeat(String name, double seconds) throws Exception {
        long end = System.nanoTime() + (long) (seconds * 1e9);
        do {
            switch (name) {
                case "shares" -> shares();
                case "calls" -> calls();
                case "native" -> outward();
                case "locked" -> locked();
                case "parked" -> parked();
                case "freed" -> freed();
                default -> throw new IllegalArgumentException(name);
            }
        } while (System.nanoTime() < end);
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("brief")) {
            repeat("shares", 0.3);
            System.out.println("ready");
            brief(args[1]);
            return;
        }
        if (args.length > 2) System.load(args[2]);
        double seconds = Double.parseDouble(args[1]);
        if (seconds > 0) repeat(args[0], 0.3);
        System.out.println("ready");
        repeat(args[0], seconds);
    }
}
