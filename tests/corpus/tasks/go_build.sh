#!/bin/sh
set -eu
cat >main.go <<'END'
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	server := must(net.Listen("tcp", "localhost:0"))
	client := must(net.Dial("tcp", server.Addr().String())).(*net.TCPConn)
	must(client.Write(must(exec.Command("echo", "echoed").Output())))
	client.CloseWrite()
	peer := must(server.Accept())
	must(io.Copy(peer, peer)) // tries splice
	peer.Close()
	fmt.Print(string(must(io.ReadAll(client))))
	fmt.Println(must(io.Copy(must(os.Create("copy")), must(os.Open("main.go")))) > 0)
}
END
GOPROXY=off go run main.go
