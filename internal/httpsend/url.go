package httpsend

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// CheckBaseURL reports why paths cannot be appended to a URL.
func CheckBaseURL(raw string) error {
	u, err := url.Parse(raw)
	switch {
	case err == nil && u.User != nil, err != nil && strings.Contains(raw, "@"):
		return errors.New("a base URL must not hold a user or password; set basic credentials instead")
	case err == nil && strings.ContainsAny(raw, "?#"):
		return fmt.Errorf("the base URL at %s must not have a query or fragment; pin the parameter instead", u.Host)
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return fmt.Errorf("%q is not a URL such as https://api.example.com/v1", raw)
	}
	return nil
}

// Origin returns a URL's scheme, host and port in one spelling, or nothing if it has none.
func Origin(raw string) string {
	u, err := url.Parse(raw)
	if err != nil {
		return ""
	}
	return originOf(u)
}

func originOf(u *url.URL) string {
	if u.Host == "" {
		return ""
	}
	usual := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	host := strings.ToLower(u.Host)
	if cmp.Or(u.Port(), usual) == usual {
		host = strings.TrimSuffix(host, ":"+u.Port())
	}
	return u.Scheme + "://" + host
}

// Display returns a URL without the parts that may hold a secret.
func Display(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// Cause strips the URL, which may hold a key, from an error of net/http.
func Cause(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
