// Fill adds simulated nodes to a cluster, for trying the CLI and the dashboard at scale. They take real jobs and
// run nothing, so give them an RM of their own. It must run as root on the RM's host.
//
//	go run ./bench/simnode/fill --rm DIR/rm.sock --nodes 5000 --for 10m
package main

import (
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/rung/rung/bench/simnode"
)

func main() {
	var config simnode.Config
	flag.StringVar(&config.Addr, "rm", "", "the RM's socket")
	flag.IntVar(&config.Nodes, "nodes", 100, "how many nodes, each with 16 CPU and 64GiB")
	lasts := flag.Duration("for", 10*time.Minute, "how long they live")
	flag.Parse()
	fleet, err := simnode.Start(config)
	if err != nil {
		log.Fatal(err)
	}
	defer fleet.Close()
	for end := time.Now().Add(*lasts); time.Now().Before(end); {
		time.Sleep(min(5*time.Second, time.Until(end)))
		fmt.Printf("%d nodes linked, %d attempts started, %d succeeded\n", fleet.Linked.Load(), fleet.Started.Load(), fleet.Succeeded.Load())
	}
}
