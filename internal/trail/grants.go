package trail

import (
	"slices"

	"github.com/millrace-db/millrace/internal/cluster"
)

// The users of a cluster, as grants name them. Operator is the commands of millrace.
const (
	Capture  = "capture"
	Snapshot = "snapshot"
	Apply    = "apply"
	Operator = "millrace"
)

func grant(program, operations string, topics ...cluster.Topic) cluster.Grant {
	return cluster.Grant{Program: program, Operations: operations, Kind: cluster.OnTopic, Names: cluster.Names(topics)}
}

// opening is what Open needs once the topics exist.
func (a Address) opening(program string) cluster.Grant {
	return grant(program, "Describe, DescribeConfigs", slices.Concat(a.layout())...)
}

// SourceGrants are what capture and snapshot need.
func (a Address) SourceGrants() []cluster.Grant {
	trail, loads, requests := a.topics()
	return []cluster.Grant{
		a.opening(Capture), grant(Capture, "Read, Write", trail),
		a.opening(Snapshot), grant(Snapshot, "Read, Write", loads), grant(Snapshot, "Read", append(a.returned(), requests)...),
	}
}

// RouteGrants are what apply needs of the topics, on this cluster and on a mirror's origin.
func (a Address) RouteGrants() (here, atOrigin []cluster.Grant) {
	trail, loads, requests := a.topics()
	here = []cluster.Grant{a.opening(Apply), grant(Apply, "Read", trail, loads)}
	if a.Mirror != nil && a.Mirror.Origin != nil {
		return here, []cluster.Grant{grant(Apply, "Write", requests)}
	}
	return append(here, grant(Apply, "Write", requests)), nil
}

// OperatorGrants are what check, prepare, tail, instantiate and teardown need.
func (a Address) OperatorGrants() []cluster.Grant {
	trail, _, _ := a.topics()
	own, copies := a.layout()
	grants := []cluster.Grant{a.opening(Operator), grant(Operator, "Read", trail), grant(Operator, "Create, Delete", own...), grant(Operator, "Delete", copies...)}
	return slices.DeleteFunc(grants, func(g cluster.Grant) bool { return len(g.Names) == 0 })
}

// Grants are what a route's group needs, beside Read on the trail.
func (g Group) Grants() []cluster.Grant {
	grants := []cluster.Grant{
		{Program: Apply, Operations: "Read", Kind: cluster.OnGroup, Names: []string{g.Name()}},
		{Program: Operator, Operations: "Delete", Kind: cluster.OnGroup, Names: []string{g.Name()}},
	}
	if g.Lanes > 1 {
		grants = append(grants, grant(Apply, "Read", g.Topic()), grant(Operator, "Create, Alter, Delete", g.Topic()))
	}
	return grants
}
