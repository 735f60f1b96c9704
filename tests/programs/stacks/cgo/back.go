// SPDX-License-Identifier: MIT

package main

import "C"

var sum int

//export back
func back() {
	for turn := 0; turn < 200000; turn++ {
		sum += turn
	}
}
