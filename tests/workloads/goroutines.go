// Goroutines that share threads, and print their own ids. handle is slow only while it waits for
// the mutex; bystander merely runs on its thread meanwhile.
package main

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

var (
	mutex sync.Mutex
	sink  int
)

func introduce(role string) {
	text := make([]byte, 64)
	fmt.Println(role, strings.Fields(string(text[:runtime.Stack(text, false)]))[1])
}

//go:noinline
func bystander() {
	sum := 0
	for i := 0; i < 200000; i++ {
		sum = (sum*31 + i) % 1000003
	}
	sink = sum
}

//go:noinline
func handle() {
	mutex.Lock()
	mutex.Unlock()
	syscall.Getppid()
}

//go:noinline
func answer() {}

func main() {
	runtime.GOMAXPROCS(1)
	introduce("holder")
	go func() {
		introduce("bystander")
		for {
			bystander()
			runtime.Gosched()
		}
	}()
	requests, answers := make(chan bool), make(chan bool)
	go func() {
		introduce("handler")
		for range requests {
			handle()
			answer()
			answers <- true
		}
	}()
	for i := 0; i < 5; i++ {
		mutex.Lock()
		requests <- true
		time.Sleep(60 * time.Millisecond)
		mutex.Unlock()
		<-answers
	}
}
