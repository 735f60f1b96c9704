// SPDX-License-Identifier: MIT
public class Spin {
    static long crunch(long n) {
        for (int i = 0; i < 100000; i++)
            n = n * 31 + i;
        return n;
    }

    public static void main(String[] arguments) {
        long sum = 0;
        for (int i = 0; i < 5000; i++)
            sum += crunch(sum);
        System.out.println(sum);
    }
}
