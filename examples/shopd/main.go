// Command shopd serves the example shop at the address in its document.
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/examples/shop"
)

func main() {
	server := &http.Server{Addr: "127.0.0.1:8077", Handler: shop.New(), ReadHeaderTimeout: 10 * time.Second}
	log.Println("the example shop is at http://" + server.Addr)
	log.Fatal(server.ListenAndServe())
}
