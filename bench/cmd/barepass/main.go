// Command barepass reads a file and checks that it is JSON: the least that any
// program must do with a document.
package main

import (
	"log"
	"os"

	"github.com/go-json-experiment/json/jsontext"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: barepass FILE")
	}
	data, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if !jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true)) {
		log.Fatal("not JSON")
	}
}
