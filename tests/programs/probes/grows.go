// SPDX-License-Identifier: MIT
// Recurses on several goroutines, so that their stacks move while calls are open.
package main

import "sync"

//go:noinline
func descend(depth int) int {
	var padding [64]int
	if depth == 0 {
		return 5
	}
	padding[depth%64] = descend(depth - 1)
	return padding[depth%64]
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(1)
		go func() {
			descend(199)
			group.Done()
		}()
	}
	group.Wait()
}
