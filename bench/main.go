// Bench gives Millrace, PostgreSQL's native logical replication and Debezium the same work,
// checks that each leaves the target equal to the source, and prints the results as Markdown.
//
// A workload (workload_*.go) says what is written and timed, a contender (contender_*.go) runs
// one replicator, and a trial is one of each on a fresh pair of databases. To add either, write
// its file and list it in workload.go or contender.go. A workload with a goal leaves the peers
// out, and holds Millrace to a figure or to a baseline of its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// warmUpScale sizes the untimed trials that let the JVMs compile their hot paths.
const warmUpScale = 0.1

type options struct {
	workloads  []workload
	contenders []contender
	scale      scale
	repeats    int
	timeout    time.Duration
	binDir     string
	logDir     string
}

func main() {
	log.SetFlags(log.Ltime)
	opts, err := parseOptions(os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, opts)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseOptions(args []string) (opts options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	only := flags.String("only", joinNames(workloads), "the `workloads` to run")
	entrants := flags.String("contenders", joinNames(contenders), "the `replicators` to run, in this order")
	flags.Float64Var((*float64)(&opts.scale), "scale", 1, "multiplies the number of rows and transactions")
	flags.IntVar(&opts.repeats, "repeats", 1, "trials per workload and contender; the median is reported")
	flags.DurationVar(&opts.timeout, "timeout", 10*time.Minute, "the limit for one trial")
	flags.StringVar(&opts.binDir, "bin", "", "a `directory` with Millrace's programs (default: build them)")
	flags.StringVar(&opts.logDir, "logs", "", "a `directory` in which to keep the contenders' logs and configuration")
	if err = flags.Parse(args); err != nil {
		return opts, err
	}
	if flags.NArg() > 0 {
		return opts, fmt.Errorf("unexpected argument %q: see -help", flags.Arg(0))
	}
	if opts.scale <= 0 || opts.repeats < 1 {
		return opts, errors.New("-scale and -repeats must be above 0")
	}
	if opts.workloads, err = choose(workloads, *only); err != nil {
		return opts, err
	}
	if opts.contenders, err = choose(contenders, *entrants); err != nil {
		return opts, err
	}
	opts.workloads = slices.DeleteFunc(opts.workloads, func(w workload) bool { return len(w.entrants(opts.contenders)) == 0 })
	if len(opts.workloads) == 0 {
		return opts, fmt.Errorf("these workloads are for %s alone: add it to -contenders", subject)
	}
	// A peer with nothing to do need not be installed.
	opts.contenders = slices.DeleteFunc(opts.contenders, func(c contender) bool {
		return c.name != subject && !slices.ContainsFunc(opts.workloads, func(w workload) bool { return !w.hasGoal() })
	})
	return opts, nil
}

func run(ctx context.Context, opts options) error {
	rig, err := startRig(ctx, opts)
	if err != nil {
		return err
	}
	defer rig.close()

	for _, c := range opts.contenders {
		log.Printf("warming up %s", c)
		for _, w := range warmUps {
			if _, err := runTrial(ctx, rig, w, c, min(opts.scale, warmUpScale)); err != nil {
				return err
			}
		}
	}

	results := newReport(opts, rig.version)
	var failures []error
	for _, w := range opts.workloads {
		entrants := w.entrants(opts.contenders)
		if c := w.baseline; c != nil && c.needsWarming {
			if _, err := runTrial(ctx, rig, w, *c, min(opts.scale, warmUpScale)); err != nil {
				return err
			}
		}
		for repeat := range opts.repeats {
			// Going first may cost something, so the contenders take turns at it.
			first := repeat % len(entrants)
			for _, c := range slices.Concat(entrants[first:], entrants[:first]) {
				measured, err := runTrial(ctx, rig, w, c, opts.scale)
				if ctx.Err() != nil {
					return ctx.Err()
				}
				if err != nil {
					log.Printf("%s, %s: failed; the cause follows the report", w, c)
					failures = append(failures, err)
					continue
				}
				log.Printf("%s, %s: %s", w, c, measured)
				results.add(w, c, measured)
			}
		}
	}
	fmt.Print(results.markdown())
	return errors.Join(failures...)
}

// choose picks the items named in a comma-separated list, in the list's order.
func choose[T fmt.Stringer](all []T, list string) ([]T, error) {
	var chosen []T
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(item T) bool { return strings.EqualFold(item.String(), name) })
		if i < 0 {
			return nil, fmt.Errorf("unknown name %q: choose from %s", name, joinNames(all))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func joinNames[T fmt.Stringer](items []T) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = strings.ToLower(item.String())
	}
	return strings.Join(names, ",")
}
