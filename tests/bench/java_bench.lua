-- What sampling Java's stacks at 999 Hz costs the program.
local bench = require("bench")
local support = require("support")
local twins = require("bench.twins")

local DEPTH = 40

-- As twin.c. The inner half of its methods are compiled, and the outer half interpreted.
local PROGRAM = [[
import java.io.RandomAccessFile;
public class Twin {
    static long ran, lost;
    static void call0(long slice) {
        ran = lost = 0;
        for (long last = System.nanoTime(); ran < slice;) {
            long step = System.nanoTime() - last;
            last += step;
            if (step < 300) ran += step;
            else if (step < 150_000) lost += step;
        }
    }
    $calls
    public static void main(String[] args) throws Exception {
        RandomAccessFile in = new RandomAccessFile(args[1], "rw"), out = new RandomAccessFile(args[2], "rw");
        for (int i = 0; i < 100_000; i++) call$half(3000);
        for (int left = Integer.parseInt(args[3]); left > 0 && in.read() >= 0; left--) {
            call$depth(32_000_000);
            System.out.println(ran + " " + lost);
            out.write(0);
        }
    }
}
]]

bench.case(("Slowdown of Java with %d methods on the stack, sampled at 999 Hz"):format(DEPTH), function()
  support.need("java", "javac")
  local directory, calls = support.scratch(), {}
  for i = 1, DEPTH do
    calls[i] = ("static void call%d(long slice) { call%d(slice); }"):format(i, i - 1)
  end
  local text = PROGRAM:gsub("%$(%a+)", { calls = table.concat(calls, "\n"), half = DEPTH / 2, depth = DEPTH })
  support.output({ "javac", support.write(directory .. "/Twin.java", text) })
  local uninlined = { "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Twin::*" }
  twins.show_runtime("Java", { "java", uninlined[1], uninlined[2], "-cp", directory, "Twin" })
end)
