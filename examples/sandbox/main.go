// Command sandbox serves the sandbox APIs at the address in their documents.
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/sandbox"
)

func main() {
	server := &http.Server{Addr: "127.0.0.1:8077", Handler: sandbox.New(), ReadHeaderTimeout: 10 * time.Second}
	log.Println("the sandbox is at http://" + server.Addr)
	log.Fatal(server.ListenAndServe())
}
