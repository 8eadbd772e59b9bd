// The collector must stop goroutines that never yield, which Go does with SIGURG.
package main

// static int from_c(void) { return 1; }
import "C"

import (
	"fmt"
	"runtime"
	"sync/atomic"
)

func main() {
	var stop int32
	runtime.GOMAXPROCS(6)
	for i := 0; i < 4; i++ {
		go func() {
			for atomic.LoadInt32(&stop) == 0 {
			}
		}()
	}
	for i := 0; i < 100; i++ {
		runtime.GC()
	}
	atomic.StoreInt32(&stop, int32(C.from_c()))
	fmt.Println("done")
}
