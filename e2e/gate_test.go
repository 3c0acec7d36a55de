package e2e

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
)

// holdCopy puts a proxy before the source that keeps the COPY of one table waiting until release is called.
// A lock could not do that, since a load's slot waits for its holder.
func (p *pipeline) holdCopy(table string) (release func()) {
	p.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(p.t, err)
	address, err := url.Parse(p.urls["prod"])
	must(p.t, err)
	g := &gate{server: address.Host, table: table, open: make(chan struct{})}
	address.Host = listener.Addr().String()
	p.urls["prod"] = address.String()

	release = sync.OnceFunc(func() { close(g.open) })
	p.t.Cleanup(func() { release(); listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go g.relay(client)
		}
	}()
	return release
}

type gate struct {
	server, table string
	open          chan struct{}
}

func (g *gate) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", g.server)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(gatedWriter{g, server}, client) // Either end may be killed.
	}()
	_, _ = io.Copy(client, server)
}

type gatedWriter struct {
	*gate
	to io.Writer
}

func (w gatedWriter) Write(message []byte) (int, error) {
	if bytes.Contains(message, []byte("COPY ")) && bytes.Contains(message, []byte(w.table)) {
		<-w.open
	}
	return w.to.Write(message)
}
