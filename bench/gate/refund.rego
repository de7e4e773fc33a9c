package gate

default decision := "review"

decision := "allow" if {
	input.tool == "refund"
	input.args.amount < 100
}

decision := "reject" if {
	input.tool == "refund"
	input.args.amount > 10000
}
