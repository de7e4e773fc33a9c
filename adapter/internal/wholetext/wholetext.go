// Package wholetext holds each adapter's dialect.Model to that interface's promise.
package wholetext

import "errors"

// Of returns a model's text, unless there is none or the provider cut it short.
func Of(text string, cutShort error) (string, error) {
	switch {
	case cutShort != nil:
		return "", cutShort
	case text == "":
		return "", errors.New("the model's reply has no text")
	}
	return text, nil
}
