// Command caller is both ends of the tests of a gang's ports.
//
//	caller serve         answers on $RUNG_PORT, on a port of its own choice and on an abstract socket, and prints them
//	caller call WAY...   says of each NETWORK,HOST,PORT[,FROM_PORT] or unix,NAME whether it is answered or refused
//
// A WAY may also be the name of one of the privileged calls below.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

func main() {
	if os.Args[1] == "serve" {
		serve()
	}
	var calls sync.WaitGroup
	for _, way := range os.Args[2:] {
		calls.Go(func() { fmt.Println(way, outcome(strings.Split(way, ","))) })
	}
	calls.Wait()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func serve() {
	port := os.Getenv("RUNG_PORT")
	chosen, abstract := must(net.Listen("tcp", ":0")), must(net.Listen("unix", "@caller"+port))
	for _, listener := range []net.Listener{must(net.Listen("tcp", ":"+port)), chosen, abstract} {
		go func() {
			for {
				conn := must(listener.Accept())
				fmt.Fprint(conn, "!")
				conn.Close()
			}
		}()
	}
	datagrams := must(net.ListenPacket("udp", ":"+port))
	fmt.Println(os.Getenv("RUNG_INDEX"), os.Getenv("RUNG_NODE"), port, chosen.Addr().(*net.TCPAddr).Port, abstract.Addr())
	for {
		_, from, err := datagrams.ReadFrom(make([]byte, 1))
		must(datagrams.WriteTo([]byte("!"), must(from, err)))
	}
}

func outcome(way []string) string {
	err := call(way)
	switch {
	case err == nil:
		return "answered"
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.EPERM):
		return "refused"
	default:
		return err.Error()
	}
}

// privileged are calls on a socket that sends nothing.
var privileged = map[string]struct{ family, kind, protocol, level, option, value int }{
	"raw4":     {family: syscall.AF_INET, kind: syscall.SOCK_RAW, protocol: syscall.IPPROTO_TCP},
	"raw6":     {family: syscall.AF_INET6, kind: syscall.SOCK_RAW, protocol: syscall.IPPROTO_TCP},
	"packet":   {family: syscall.AF_PACKET, kind: syscall.SOCK_RAW},
	"repair":   {syscall.AF_INET, syscall.SOCK_STREAM, 0, syscall.IPPROTO_TCP, tcpRepair, 1},
	"priority": {syscall.AF_INET, syscall.SOCK_DGRAM, 0, syscall.SOL_SOCKET, syscall.SO_PRIORITY, -1 << 31},
}

const tcpRepair = 19

func call(way []string) error {
	if p, found := privileged[way[0]]; found {
		fd, err := syscall.Socket(p.family, p.kind, p.protocol)
		if err != nil || p.option == 0 {
			return err
		}
		return syscall.SetsockoptInt(fd, p.level, p.option, p.value)
	}
	const patience = 20 * time.Second
	dialer, address := net.Dialer{Timeout: patience}, way[1]
	if len(way) > 2 {
		address = net.JoinHostPort(way[1], way[2])
	}
	if len(way) > 3 {
		dialer.LocalAddr = &net.TCPAddr{Port: must(strconv.Atoi(way[3]))}
	}
	conn, err := dialer.Dial(way[0], address)
	if err != nil {
		return err
	}
	defer conn.Close()
	must(0, conn.SetDeadline(time.Now().Add(patience)))
	if way[0] != "udp" {
		_, err = io.ReadAll(conn)
		return err
	}
	if _, err = conn.Write([]byte("?")); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}
