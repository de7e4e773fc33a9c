package main

func Example() {
	main()
	// Output: {"id":"o-1001","status":"paid","total":4200,"refunded":500,"client_secret":"[redacted]"}
}
