package shape

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/metrics"
	"time"

	"github.com/itchyny/gojq"
)

// A model writes the filter, and a filter can loop or grow without end.
const (
	selectTime   = 5 * time.Second
	selectMemory = 256 << 20 // beyond what the input explains
)

// Selector is a compiled jq filter. It sees no environment, file or other input.
type Selector struct{ code *gojq.Code }

// NewSelector compiles filter.
func NewSelector(filter string) (*Selector, error) {
	query, err := gojq.Parse(filter)
	if err != nil {
		return nil, err
	}
	code, err := gojq.Compile(query)
	return &Selector{code}, err
}

// Select runs the filter on body. Several outputs, or none, become an array.
func (s *Selector) Select(ctx context.Context, body []byte) ([]byte, error) {
	var input any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&input); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go watch(ctx, stop, heapSize()+selectMemory+8*uint64(len(body)))

	outputs := []any{}
	for iterator := s.code.RunWithContext(ctx, input); ; {
		output, more := iterator.Next()
		if !more {
			break
		}
		if err, failed := output.(error); failed {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			return nil, err
		}
		outputs = append(outputs, output)
	}
	// Values share their parts, so a small one can be enormous when written.
	if room := 2*len(body) + 1<<20; !fits(outputs, &room) {
		return nil, errors.New("the filter's output is far larger than the reply")
	}
	if len(outputs) == 1 {
		return gojq.Marshal(outputs[0])
	}
	return gojq.Marshal(outputs)
}

func fits(value any, room *int) bool {
	*room--
	switch value := value.(type) {
	case string:
		*room -= len(value)
	case []any:
		for _, item := range value {
			if !fits(item, room) {
				return false
			}
		}
	case map[string]any:
		for name, member := range value {
			if *room -= len(name); !fits(member, room) {
				return false
			}
		}
	}
	return *room >= 0
}

func watch(ctx context.Context, stop context.CancelCauseFunc, maxHeap uint64) {
	deadline := time.Now().Add(selectTime)
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-tick:
			if now.After(deadline) {
				stop(fmt.Errorf("the filter ran for more than %v", selectTime))
			} else if heapSize() > maxHeap {
				stop(errors.New("the filter used too much memory"))
			}
		}
	}
}

func heapSize() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
