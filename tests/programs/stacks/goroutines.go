// SPDX-License-Identifier: MIT

// Works in goroutines, in the collector, in growing stacks and in the vDSO.
package main

import (
	"sync"
	"time"
)

var sink [][]byte

//go:noinline
func leaf() (sum int) {
	for i := 0; i < 300000; i++ {
		sum += i * i
	}
	return
}

//go:noinline
func grow(depth int) int {
	var room [100]int
	if depth == 0 {
		return leaf()
	}
	room[depth%100] = grow(depth - 1)
	return room[depth%100]
}

//go:noinline
func worker(group *sync.WaitGroup) {
	grow(20)
	group.Done()
}

//go:noinline
func allocate() {
	sink = nil
	for i := 0; i < 2000; i++ {
		sink = append(sink, make([]byte, 200))
		time.Now()
	}
}

func main() {
	for round := 0; round < 300; round++ {
		var group sync.WaitGroup
		group.Add(2)
		go worker(&group)
		go worker(&group)
		allocate()
		group.Wait()
	}
}
