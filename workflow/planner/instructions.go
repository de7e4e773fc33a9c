package planner

import _ "embed"

//go:embed instructions.txt
var instructions string
