// SPDX-License-Identifier: MIT
// Allocates large blocks, which the runtime does on its system stack.
package main

import "time"

var kept []byte

//go:noinline
func allocate() {
	kept = make([]byte, 40000)
}

func main() {
	for end := time.Now().Add(time.Second); time.Now().Before(end); {
		allocate()
	}
}
