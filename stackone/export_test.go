package stackone

import "time"

// SetRetryPause must be called before Changes.
func (c *Client) SetRetryPause(pause time.Duration) { c.watch.pause = pause }
