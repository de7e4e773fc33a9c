// Package gatetest tests the gate through the command, in processes of its own.
package gatetest
