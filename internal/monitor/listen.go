package monitor

import (
	"net"
	"strconv"
)

const (
	loopback = "127.0.0.1"
	// portsEach is how many copies of a program on one machine get a port that can be foreseen.
	portsEach = 10
)

// ListenNear listens on loopback: on the first free port from that one on or, after a few, on any.
func ListenNear(port int) (net.Listener, error) {
	for i := range portsEach {
		if listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port+i))); err == nil {
			return listener, nil
		}
	}
	return net.Listen("tcp", net.JoinHostPort(loopback, "0"))
}
