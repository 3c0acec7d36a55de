package main

import (
	"syscall"
	"time"
)

// nap sleeps for less than a millisecond if asked, which time.Sleep does not on Linux.
func nap(d time.Duration) {
	interval := syscall.NsecToTimespec(d.Nanoseconds())
	_ = syscall.Nanosleep(&interval, nil) // a signal only ends the nap early
}
