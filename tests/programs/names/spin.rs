// SPDX-License-Identifier: MIT
use std::hint::black_box;

struct Counter<T>(T);

trait Work {
    fn work(&self) -> u64;
}

#[inline(always)]
fn step(n: u64) -> u64 {
    leaf(n) + 1
}

#[inline(never)]
fn leaf(n: u64) -> u64 {
    (0..1_000_000).fold(n, |sum, i| black_box(sum ^ i))
}

impl Work for Counter<u64> {
    #[inline(never)]
    fn work(&self) -> u64 {
        let mut sum = self.0;
        for _ in 0..200 {
            sum = step(sum);
        }
        sum
    }
}

fn main() {
    black_box(black_box(Counter(1)).work());
}
