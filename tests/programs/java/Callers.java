// SPDX-License-Identifier: MIT
// Callers SECONDS SCENE...: runs each scene for so long. Reads a line before and after.
//
// A name tells its only caller: a_b_c is called by a_b, of the same class or of Callers, and a
// scene by play. The methods are short and many, so most samples find a frame half made.
import java.io.InputStream;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

public class Callers {
	static volatile long sink;

	public static void main(String[] args) throws Throwable {
		if (System.getProperty("jni") != null)
			System.load(System.getProperty("jni"));
		System.out.println("ready");
		System.in.read();
		for (int i = 1; i < args.length; i++) {
			long end = System.currentTimeMillis() + (long)(Double.parseDouble(args[0]) * 1000);
			while (System.currentTimeMillis() < end)
				sink = play(args[i], sink);
		}
		System.out.println("done");
		System.in.read();
	}

	static long play(String scene, long x) throws Throwable {
		switch (scene) {
		case "virtuals": return virtuals(x);
		case "interfaces": return interfaces(x);
		case "inlined": return inlined(x);
		case "stubs": return stubs(x);
		case "throwing": return throwing(x);
		case "lambdas": return lambdas(x);
		case "mixed": return mixed(x);
		case "jni": return jni(x);
		case "handles": return handles(x);
		case "deopt": return deopt(x);
		case "unload": return unload(x);
		default: throw new IllegalArgumentException(scene);
		}
	}

	interface Face { long interfaces_call(long x); }

	static abstract class Base implements Face { abstract long virtuals_call(long x); }

	static class A extends Base {
		long virtuals_call(long x) { return x + 1; }
		public long interfaces_call(long x) { return x ^ 5; }
	}

	static class B extends Base {
		long virtuals_call(long x) { return virtuals_call_leaf(x) * 3; }
		long virtuals_call_leaf(long x) { return x % 1000003 + x; }
		public long interfaces_call(long x) { return x * 7; }
	}

	static class C extends Base {
		long virtuals_call(long x) { return x >>> 1; }
		public long interfaces_call(long x) { return x - 9; }
	}

	static final Base[] bases = { new A(), new B(), new C(), new A() };
	static final Face[] faces = bases.clone();

	static long virtuals(long x) {
		for (int i = 0; i < 20000; i++)
			x = bases[i & 3].virtuals_call(x);
		return x;
	}

	static long interfaces(long x) {
		for (int i = 0; i < 20000; i++)
			x = faces[i & 3].interfaces_call(x);
		return x;
	}

	static long inlined(long x) {
		for (int i = 0; i < 2000; i++)
			x += inlined_middle(x + i);
		return x;
	}

	static long inlined_middle(long x) {
		return inlined_middle_inner(x) + inlined_middle_inner((int)x, "");
	}

	static long inlined_middle_inner(long x) {
		return x * x + Runtime.getRuntime().maxMemory();
	}

	static long inlined_middle_inner(int x, String text) {
		return x + text.length();
	}

	static final long[] longs = new long[4096];
	static final Object[] objects = new Object[1024];

	static long stubs(long x) {
		for (int i = 0; i < 500; i++)
			x += stubs_copy(i) + stubs_allocate(i) + stubs_lock(x) + stubs_math(i);
		return x;
	}

	static long stubs_copy(int i) {
		System.arraycopy(longs, 0, longs, 2048, 100 + i);
		return longs[i];
	}

	static long stubs_allocate(int i) {
		objects[i] = new int[i & 63];
		objects[i + 512] = new byte[2][i & 15];
		return i;
	}

	static synchronized long stubs_lock(long x) { return x + System.nanoTime(); }

	static long stubs_math(int i) { return (long)(Math.sin(i) * Math.pow(i, 1.5)); }

	static final RuntimeException failure = new RuntimeException();

	static long throwing(long x) {
		for (int i = 0; i < 500; i++)
			try {
				x += throwing_down(i & 7);
			} catch (RuntimeException e) {
				x++;
			}
		return x;
	}

	// Too large to be inlined, so that an exception has frames to leave.
	static long throwing_down(int i) {
		long[] v = longs;
		v[0] = v[1] + v[2] + v[3] + v[4] + v[5] + v[6] + v[7] + v[8] + v[9] + v[10] + v[11];
		v[1] = v[12] + v[13] + v[14] + v[15] + v[16] + v[17] + v[18] + v[19] + v[20] + v[21];
		v[2] = v[22] + v[23] + v[24] + v[25] + v[26] + v[27] + v[28] + v[29] + v[30] + v[31];
		v[3] = v[32] + v[33] + v[34] + v[35] + v[36] + v[37] + v[38] + v[39] + v[40] + v[41];
		v[4] = v[42] + v[43] + v[44] + v[45] + v[46] + v[47] + v[48] + v[49] + v[50] + v[51];
		v[5] = v[52] + v[53] + v[54] + v[55] + v[56] + v[57] + v[58] + v[59] + v[60] + v[61];
		v[6] = v[62] + v[63] + v[64] + v[65] + v[66] + v[67] + v[68] + v[69] + v[70] + v[71];
		return throwing_down_throw(i);
	}

	static long throwing_down_throw(int i) {
		if (i > 2)
			throw failure;
		return i;
	}

	static LongUnaryOperator operator = Callers::lambdas_body;
	static MethodHandle handle;

	static long lambdas(long x) throws Throwable {
		if (handle == null)
			handle = MethodHandles.lookup().findStatic(Callers.class, "lambdas_handle",
					MethodType.methodType(long.class, long.class));
		for (int i = 0; i < 2000; i++)
			x = (long)handle.invokeExact(operator.applyAsLong(x));
		return x;
	}

	static long lambdas_body(long x) { return x + Runtime.getRuntime().maxMemory(); }

	static long lambdas_handle(long x) { return x * 31; }

	// With -XX:CompileCommand=exclude,*::mixed_slow, every call here goes through an adapter.
	static long mixed(long x) {
		for (int i = 0; i < 5000; i++)
			x += mixed_slow(x, 1, 2, 3, 4, 5, 6, i);
		return x;
	}

	static long mixed_slow(long x, int a, int b, int c, int d, int e, int f, int g) {
		long first = x, second = a, third = g;
		return mixed_slow_fast(first, second, b, c, d, e, f, third);
	}

	static long mixed_slow_fast(long a, long b, int c, int d, int e, int f, int g, long h) {
		return a + b + c + d + e + f + g + h;
	}

	static long jni(long x) {
		for (int i = 0; i < 1000; i++)
			x = jni_native(x);
		return x;
	}

	static native long jni_native(long x);

	static long jni_native_back(long x) { return x + System.nanoTime(); }

	static native long handles(long x);

	// Each new target throws away the compiled code that is waiting for it to be set.
	static final java.lang.invoke.MutableCallSite site =
		new java.lang.invoke.MutableCallSite(MethodHandles.constant(long.class, 1L));
	static final MethodHandle invoker = site.dynamicInvoker();
	static long nextChange;

	static long deopt(long x) throws Throwable {
		return deopt_outer(x) + 1;
	}

	static long deopt_outer(long x) throws Throwable {
		for (int i = 0; i < 1000; i++)
			x += (long)invoker.invokeExact();
		if (System.nanoTime() - nextChange > 0)
			deopt_outer_change(x);
		return x;
	}

	static void deopt_outer_change(long x) {
		site.setTarget(MethodHandles.constant(long.class, x));
		for (long end = System.nanoTime() + 10_000_000; System.nanoTime() < end;)
			sink++;
		nextChange = System.nanoTime() + 50_000_000;
	}

	// Copies of this, named Made00000 and so on, are loaded, compiled and unloaded. They are alike,
	// so each tends to get the addresses of an earlier one. The last digit tells the caller.
	public static class MadeXXXXX implements LongUnaryOperator {
		public long applyAsLong(long x) {
			for (int i = 0; i < 200; i++)
				x = x * 6364136223846793005L + (x >>> 7);
			return x;
		}
	}

	static class Loader extends ClassLoader {
		LongUnaryOperator make(int number) throws Exception {
			try (InputStream in = Callers.class.getResourceAsStream("Callers$MadeXXXXX.class")) {
				byte[] bytes = new String(in.readAllBytes(), StandardCharsets.ISO_8859_1)
					.replace("XXXXX", String.valueOf(10000 + number))
					.getBytes(StandardCharsets.ISO_8859_1);
				return (LongUnaryOperator)defineClass(null, bytes, 0, bytes.length)
					.getConstructor().newInstance();
			}
		}
	}

	static int made;

	static long unload(long x) throws Exception {
		int number = made++ % 90000;
		LongUnaryOperator operator = new Loader().make(number);
		x = number % 10 < 5 == (number % 2 == 0) ? unload_first(operator, x)
							 : unload_second(operator, x);
		operator = null;
		System.gc();
		return x;
	}

	static long unload_first(LongUnaryOperator operator, long x) {
		for (int i = 0; i < 60000; i++)
			x = operator.applyAsLong(x);
		return x;
	}

	static long unload_second(LongUnaryOperator operator, long x) {
		for (int i = 0; i < 60000; i++)
			x = operator.applyAsLong(x);
		return x;
	}
}
