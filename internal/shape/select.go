package shape

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"runtime/metrics"
	"time"

	"github.com/itchyny/gojq"
)

// A model writes the filter, and a filter can loop or grow without end.
const (
	selectTime   = 5 * time.Second
	selectMemory = 256 << 20 // beyond what the input explains
	selectValue  = 8 << 20   // for one value, likewise
)

// Selector is a valid jq filter. It sees no environment, file or other input.
type Selector struct{ filter string }

// NewSelector checks filter.
func NewSelector(filter string) (*Selector, error) {
	_, err := bound{}.compile(filter)
	return &Selector{filter}, err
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
	left := math.MaxInt
	fits(input, slot, &left)
	code, err := bound{room: selectValue + 4*(math.MaxInt-left), stop: stop}.compile(s.filter)
	if err != nil {
		return nil, err
	}
	go watch(ctx, stop, heapSize()+selectMemory+8*uint64(len(body)))

	outputs := []any{}
	for iterator := code.RunWithContext(ctx, input); ; {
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
	if ctx.Err() != nil { // the filter may have caught the error
		return nil, context.Cause(ctx)
	}
	// Values share their parts, so a small one can be enormous when written.
	if room := 2*len(body) + 1<<20; !fits(outputs, 1, &room) {
		return nil, errors.New("the filter's output is far larger than the reply")
	}
	if len(outputs) == 1 {
		return gojq.Marshal(outputs[0])
	}
	return gojq.Marshal(outputs)
}

// fits takes value's size from room: its text, and each for every value in it.
func fits(value any, each int, room *int) bool {
	*room -= each
	switch value := value.(type) {
	case json.Number:
		*room -= len(value)
	case *big.Int:
		*room -= value.BitLen()
	case string:
		*room -= len(value)
	case []any:
		for _, item := range value {
			if !fits(item, each, room) {
				return false
			}
		}
	case map[string]any:
		for name, member := range value {
			if *room -= len(name); !fits(member, each, room) {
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
