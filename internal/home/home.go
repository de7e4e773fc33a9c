// Package home finds the folder of toolgate's state.
package home

import (
	"fmt"
	"os"
	"path/filepath"
)

// Dir returns the folder, which may not exist yet.
func Dir() (string, error) {
	if home := os.Getenv("TOOLGATE_HOME"); home != "" {
		return home, nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; set TOOLGATE_HOME to a folder for toolgate's state", err)
	}
	return filepath.Join(user, ".toolgate"), nil
}
