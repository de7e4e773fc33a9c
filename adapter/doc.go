// Package adapter holds one package for each model SDK or agent framework. Only they import
// those SDKs, and they only convert types: package dialect does the work.
package adapter
