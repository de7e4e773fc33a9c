package expr

import (
	"iter"
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// sortByFunction is what the sortBy macro calls.
const sortByFunction = "@sortByAssociatedKeys"

func each(values traits.Iterable) iter.Seq[ref.Val] {
	return func(yield func(ref.Val) bool) {
		for items := values.Iterator(); items.HasNext() == types.True; {
			if !yield(items.Next()) {
				return
			}
		}
	}
}

func onList(value ref.Val, operate func(items []ref.Val) ref.Val) ref.Val {
	if list, ok := value.(traits.Lister); ok {
		return operate(slices.Collect(each(list)))
	}
	return types.NewErr("expected a list, got %s", describe(value))
}

// sortBy is stable.
func sortBy(list, keys ref.Val) ref.Val {
	return onList(keys, func(keys []ref.Val) (failure ref.Val) {
		places := make([]int, len(keys))
		for i := range places {
			places[i] = i
		}
		slices.SortStableFunc(places, func(i, j int) int {
			result := compare(keys[i], keys[j])
			order, ok := result.(types.Int)
			if !ok {
				failure = result
			}
			return int(order)
		})
		if failure != nil {
			return failure
		}
		return onList(list, func(items []ref.Val) ref.Val {
			sorted := make([]ref.Val, len(items))
			for i, place := range places {
				sorted[i] = items[place]
			}
			return types.NewList(adapter{}, sorted)
		})
	})
}

func distinct(list ref.Val) ref.Val {
	return onList(list, func(items []ref.Val) ref.Val {
		seen, kept := map[ref.Val]bool{}, items[:0]
		for _, item := range items {
			id := identity(item)
			if types.IsError(id) {
				return id
			}
			if !seen[id] {
				seen[id], kept = true, append(kept, item)
			}
		}
		return types.NewList(adapter{}, kept)
	})
}

// identity is text that equal values share, or an error.
func identity(value ref.Val) ref.Val {
	text, err := encoder{normal: true}.append(nil, value)
	if err != nil {
		return types.WrapErr(err)
	}
	return types.String(text)
}

func sum(list ref.Val) ref.Val {
	return onList(list, func(items []ref.Val) ref.Val {
		var total ref.Val = types.IntZero
		for _, item := range items {
			if total = add(total, item); types.IsError(total) {
				break
			}
		}
		return total
	})
}

// orderedObject gives its keys sorted, where a Go map would shuffle them on each run.
type orderedObject struct{ traits.Mapper }

func (o orderedObject) IsZeroValue() bool { return o.Size() == types.IntZero }

func (o orderedObject) Iterator() traits.Iterator {
	keys := slices.SortedFunc(each(o.Mapper), func(a, b ref.Val) int {
		order, ok := compare(a, b).(types.Int)
		if !ok {
			order, _ = compare(types.String(a.Type().TypeName()), types.String(b.Type().TypeName())).(types.Int)
		}
		return int(order)
	})
	return types.NewList(adapter{}, keys).Iterator()
}
