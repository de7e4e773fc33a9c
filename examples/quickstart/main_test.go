package main

func Example() {
	main()
	// Output:
	// An MCP client sees these tools:
	//   listOrders    List orders
	//   getOrder      Get an order
	//   createRefund  Refund an order, in whole or in part
	//
	// It calls getOrder {"id":"o-1001"}
	//   {"id":"o-1001","status":"paid","total":4200,"refunded":0,"client_secret":"[redacted]"}
	//
	// It calls createRefund {"id":"o-1001","amout":500}
	//   Error: createRefund was not sent: invalid arguments: "amout" is not one of the arguments (did you mean "amount"?); amount: is required
	//
	// It calls createRefund {"id":"o-1001","amount":500}
	//   {"id":"o-1001","status":"paid","total":4200,"refunded":500,"client_secret":"[redacted]"}
}
