package cluster

import (
	"fmt"
	"strings"
)

// The kinds of resource that a Grant names, as the flags of kafka-acls spell them.
const (
	OnTopic           = "topic"
	OnGroup           = "group"
	OnTransactionalID = "transactional-id"
)

// Grant is ACLs that one program needs.
type Grant struct {
	Program    string
	Operations string // as in "Read, Write"
	Kind       string
	Names      []string // one that ends in * stands for a prefixed ACL
}

func (g Grant) String() string {
	return fmt.Sprintf("%s: %s on %s %s", g.Program, g.Operations, g.Kind, strings.Join(g.Names, ", "))
}
