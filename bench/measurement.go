package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// measurement is the outcome of one trial.
type measurement struct {
	timings []timing
	usage   usage
	sent    int64 // bytes added to Kafka; 0 if not measured
}

// timing is a figure for which less is better.
type timing struct {
	label  string // tells a workload's timings apart, if it has several
	value  time.Duration
	volume volume // what was carried in that time, where a rate is wanted
}

type volume struct{ changes, bytes int64 }

func (t timing) String() string {
	if t.volume == (volume{}) {
		return formatDuration(t.value)
	}
	seconds := t.value.Seconds()
	return fmt.Sprintf("%s: %.0f changes/s, %.0f MB/s", formatDuration(t.value), float64(t.volume.changes)/seconds, float64(t.volume.bytes)/1e6/seconds)
}

// usage is what each process consumed while the clock ran.
type usage []processUsage

type processUsage struct {
	name    string
	cpu     time.Duration
	peakRSS int64 // in bytes, since the process started; 0 if not measured
}

func (m measurement) String() string {
	parts := make([]string, len(m.timings))
	for i, t := range m.timings {
		parts[i] = strings.TrimSpace(t.label + " " + t.String())
	}
	return strings.Join(parts, "; ")
}

func formatDuration(d time.Duration) string {
	if d < 100*time.Millisecond {
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

// since leaves out the processor time already spent in earlier.
func (u usage) since(earlier usage) usage {
	for i := range u {
		if before, ok := earlier.of(u[i].name); ok {
			u[i].cpu -= before.cpu
		}
	}
	return u
}

// plus adds the processor time of an earlier stretch, and keeps the higher peak.
func (u usage) plus(earlier usage) usage {
	for i := range u {
		before, _ := earlier.of(u[i].name)
		u[i].cpu, u[i].peakRSS = u[i].cpu+before.cpu, max(u[i].peakRSS, before.peakRSS)
	}
	return u
}

func (u usage) of(name string) (processUsage, bool) {
	i := slices.IndexFunc(u, func(p processUsage) bool { return p.name == name })
	if i < 0 {
		return processUsage{}, false
	}
	return u[i], true
}

// summarize combines repeats of one trial: the median of each time, and the highest peak of memory.
func summarize(repeats []measurement) measurement {
	summary := measurement{slices.Clone(repeats[0].timings), slices.Clone(repeats[0].usage), median(repeats, func(m measurement) int64 { return m.sent })}
	for i := range summary.timings {
		summary.timings[i].value = median(repeats, func(m measurement) time.Duration { return m.timings[i].value })
	}
	for i := range summary.usage {
		summary.usage[i].cpu = median(repeats, func(m measurement) time.Duration { return m.usage[i].cpu })
		for _, m := range repeats {
			summary.usage[i].peakRSS = max(summary.usage[i].peakRSS, m.usage[i].peakRSS)
		}
	}
	return summary
}

func median[T ~int64](repeats []measurement, figure func(measurement) T) T {
	values := make([]T, len(repeats))
	for i, m := range repeats {
		values[i] = figure(m)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
