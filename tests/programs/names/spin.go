// SPDX-License-Identifier: MIT
package main

import "time"

var sink int

func inlined(n int) int {
	return leaf(n) + 1 // calls leaf
}

//go:noinline
func leaf(n int) int {
	for i := 0; i < 1000000; i++ {
		n = n*31 + i
	}
	return n
}

// A C function's cold part would have a name like this one's.
//
//go:noinline
func cold() {
	for i := 0; i < 100 || time.Since(start) < 100*time.Millisecond; i++ {
		sink += inlined(sink) // calls inlined
	}
}

var start = time.Now()

func main() {
	cold()
}
