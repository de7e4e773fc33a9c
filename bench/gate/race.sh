#!/usr/bin/env bash
# Measures the gate over HTTP with 64 requests in flight, each in a task of its own.
#
#   race.sh opa            against the OPA server, three rounds in turn
#   race.sh kinds [STORE]  allowed, limited and held calls
#   race.sh fill FILE      stores a million decisions, half of them held
#   race.sh scale FILE     a filled store against one of 1,000 threads, three rounds in turn
#
# toolgate, load and (for opa) opa must be on the PATH.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export BENCH_KEY=key-of-the-benchmark
api=http://127.0.0.1:18282/api/agent

# Both get 200 rules for other tools, so that a decision has to find its own.
cp "$here/toolgate.yaml" "$here/refund.rego" "$work"
for i in $(seq 200); do
	echo "  - {tool: tool_$i, rules: [{when: args.amount < $i, then: allow}]}" >>"$work/toolgate.yaml"
	echo "decision := \"allow\" if { input.tool == \"tool_$i\"; input.args.amount < $i }" >>"$work/refund.rego"
done

gate() { # LABEL STORE MODE FLAG...
	printf '%-14s' "$1"
	load "$3" -c 64 -n 10000000 -d 3s -H "Authorization: Bearer $BENCH_KEY" "${@:4}" -- \
		toolgate gate serve --config "$work/toolgate.yaml" --store "$2" --listen 127.0.0.1:18282 2> >(grep -v 'serving the gate' >&2)
}

decide() { # LABEL STORE TOOL AMOUNT STATUS FLAG...
	gate "$1" "$2" post -url "$api/tasks/$5-$RANDOM-{id}/requests" -ids 10000000 -expect "$5" \
		-body "{\"tool_name\":\"$3\",\"payload\":{\"amount\":$4,\"currency\":\"eur\"}}" "${@:6}"
}

hold() { # STORE COUNT
	decide held "$1" refund 500 pending_review -url "$api/tasks/{id}/requests" -ids "$2" -n "$2" -warmup 0 -d 10m -timeout 10m
}

case ${1:-} in
opa)
	for round in 1 2 3; do
		printf '%-14s' opa
		load post -c 64 -n 10000000 -d 3s -url http://127.0.0.1:18281/v1/data/gate/decision -expect allow \
			-body '{"input":{"tool":"refund","args":{"amount":50,"currency":"eur"}}}' -- \
			opa run --server --addr 127.0.0.1:18281 --skip-version-check --log-level error "$work/refund.rego"
		decide toolgate "$work/$round.db" refund 50 allow
	done
	;;
kinds)
	decide allowed "${2:-$work/1.db}" refund 50 allow
	decide limited "${2:-$work/2.db}" capped_refund 50 allow
	decide held "${2:-$work/3.db}" refund 500 pending_review
	;;
fill)
	decide allowed "$2" refund 50 allow -n 500000 -warmup 0 -d 10m -timeout 10m
	hold "$2" 500000
	;;
scale)
	for round in 1 2 3; do
		hold "$work/$round.db" 1000 >/dev/null
		for size in empty full; do
			store=$2 threads=500000
			[ $size = full ] || store=$work/$round.db threads=1000
			gate "$size read" "$store" get -d 2s -url "$api/decisions?task_id={id}" -ids $threads -expect pending_review
			gate "$size list" "$store" get -d 2s -warmup 200 -url "$api/decisions/list?status=pending_review" -expect next_cursor
			decide "$size allow" "$store" refund 50 allow -d 2s
			decide "$size hold" "$store" refund 500 pending_review -d 2s
		done
	done
	;;
*)
	sed -n '2,9s/^# \?//p' "$0" >&2
	exit 2
	;;
esac
