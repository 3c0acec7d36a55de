package main

import "context"

var (
	loadWorkload    = workload{name: "load", peersStartWith: schemaOnly, data: loadData, measure: measureLoad}
	tunedWorkload   = workload{name: "load_tuned", peersStartWith: emptyTables, data: loadData, measure: measureLoad}
	bankWorkload    = backlogWorkload("bank", bankData, bankBacklog)
	ordersWorkload  = backlogWorkload("orders", backlogOrders, ordersBacklog)
	bulkWorkload    = backlogWorkload("bulk", backlogOrders, bulkBacklog)
	latencyWorkload = workload{name: "latency", data: bankData, measure: measureLatency}

	workloads = []workload{loadWorkload, tunedWorkload, bankWorkload, ordersWorkload, bulkWorkload, latencyWorkload}
	// warmUps cover both datasets, and both copying and streaming.
	warmUps = []workload{loadWorkload, bankWorkload}
)

// workload is one job that every contender is given.
type workload struct {
	name string
	// peersStartWith, if set, says that the first copy is timed, and what those who copy no schema are given.
	peersStartWith contents
	// catchUp puts the workload into the report's geometric mean.
	catchUp bool
	data    func(scale) dataset
	// measure gets a pipeline that has never run, and returns once the target has everything.
	measure func(context.Context, *trial) (measurement, error)
}

func (w workload) String() string { return w.name }
