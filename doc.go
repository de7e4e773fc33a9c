// Package toolgate gives an AI agent the actions of any API as tools.
//
// A source, such as package openapi, makes a [Set] of [Tool] values. Every call
// to any of them, from Go, the command line or MCP, takes one path in two halves:
//
//   - [Tool.Prepare] resolves the account, validates and transforms the
//     arguments, and returns a [Call]: exactly what would be sent, with no
//     credential in it. On its own it is a dry run.
//   - [Tool.Send] takes a Call, now or days later, through any [Middleware],
//     adds the credentials and sends it.
//
// [Tool.Call] does both. When a call does not succeed, the error's [Outcome]
// says whether it may have taken effect. [Present] turns either into what a
// model should be shown.
//
// Tools and sets are immutable and safe to share between goroutines. Arguments
// and replies travel as raw JSON, so numbers keep every digit.
package toolgate
