package target

var queueTables []stateTable
