package e2e

import (
	"bytes"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"
	"testing"
)

// proxy stands between programs and a server, where a test can cut, stall and hold their connections.
type proxy struct {
	address string

	mu     sync.Mutex
	server string
	links  map[*link]bool
	traps  map[*trap]bool
}

// link is one connection through a proxy.
type link struct {
	client, server net.Conn
	stalled        chan struct{} // if set, nothing passes until it is closed
}

func (l *link) close() { l.client.Close(); l.server.Close() }

// trap springs at data that has all its phrases. It then holds that until it is lifted, or cuts the link.
type trap struct {
	phrases        []string
	cuts           bool
	sprung, lifted chan struct{}
	spring, lift   func()
}

func newProxy(t *testing.T, server string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &proxy{address: listener.Addr().String(), server: server, links: map[*link]bool{}, traps: map[*trap]bool{}}
	t.Cleanup(func() { listener.Close(); p.cut() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client)
		}
	}()
	return p
}

// behindProxy returns a proxy before a URL's server, and the URL that leads through it.
func behindProxy(t *testing.T, address string) (*proxy, string) {
	t.Helper()
	p := newProxy(t, hostOf(address))
	return p, withHost(address, p.address)
}

// The URLs are the sandbox's, so they parse.
func hostOf(address string) string {
	parsed, _ := url.Parse(address)
	return parsed.Host
}

func withHost(address, host string) string {
	parsed, _ := url.Parse(address)
	parsed.Host = host
	return parsed.String()
}

func (p *proxy) relay(client net.Conn) {
	p.mu.Lock()
	address := p.server
	p.mu.Unlock()
	server, err := net.Dial("tcp", address)
	if err != nil {
		client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	p.links[l] = true
	p.mu.Unlock()
	go p.pump(l, client, server)
	p.pump(l, server, client)
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

func (p *proxy) pump(l *link, from, to net.Conn) {
	defer l.close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		// A stall also keeps one end from learning that the other has gone.
		if !p.admit(l, buffer[:n]) || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// admit waits until data may pass, and reports whether the link goes on.
func (p *proxy) admit(l *link, data []byte) bool {
	p.mu.Lock()
	stalled, traps := l.stalled, slices.Collect(maps.Keys(p.traps))
	p.mu.Unlock()
	if stalled != nil {
		<-stalled
	}
	for _, trap := range traps {
		if slices.ContainsFunc(trap.phrases, func(phrase string) bool { return !bytes.Contains(data, []byte(phrase)) }) {
			continue
		}
		if trap.spring(); trap.cuts {
			trap.lift()
			return false
		}
		<-trap.lifted
	}
	return true
}

// leadTo sends later connections to another server.
func (p *proxy) leadTo(server string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server = server
}

// cut closes every connection.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

// stall has the connections that are open pass nothing until resume is called. What was sent meanwhile then arrives.
func (p *proxy) stall() (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stalled := make(chan struct{})
	for l := range p.links {
		l.stalled = stalled
	}
	return func() { close(stalled) }
}

func (p *proxy) set(trap *trap) *trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps[trap] = true
	trap.sprung, trap.lifted = make(chan struct{}), make(chan struct{})
	trap.spring = sync.OnceFunc(func() { close(trap.sprung) })
	trap.lift = sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.traps, trap)
		close(trap.lifted)
	})
	return trap
}

// holdCopy keeps the COPY of a table waiting. A lock could not do that, since a load's slot waits for its holder.
func (p *proxy) holdCopy(table string) *trap { return p.set(&trap{phrases: []string{"COPY (", table}}) }

// loseCommitReply cuts the next connection on which PostgreSQL says that it has committed.
func (p *proxy) loseCommitReply() *trap {
	return p.set(&trap{phrases: []string{"C\x00\x00\x00\x0bCOMMIT\x00"}, cuts: true})
}

func (t *trap) hasSprung() bool {
	select {
	case <-t.sprung:
		return true
	default:
		return false
	}
}

// holdCopy puts a proxy before the source that keeps the COPY of one table waiting until release is called.
func (p *pipeline) holdCopy(table string) (release func()) {
	p.t.Helper()
	var gate *proxy
	gate, p.urls["prod"] = behindProxy(p.t, p.urls["prod"])
	release = gate.holdCopy(table).lift
	p.t.Cleanup(release)
	return release
}
