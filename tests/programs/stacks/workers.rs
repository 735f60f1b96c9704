// SPDX-License-Identifier: MIT
// Works on the main thread and on another.
use std::hint::black_box;

#[inline(never)]
fn leaf() {
    for turn in 0..100_000_000u32 {
        black_box(turn);
    }
}

#[inline(never)]
fn outer() {
    leaf();
    black_box(());
}

fn main() {
    std::thread::spawn(outer).join().unwrap();
    outer();
    black_box(());
}
