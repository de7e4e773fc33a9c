agents:
  bench: {key_env: BENCH_KEY}
policy:
  - tool: refund
    rules:
      - {when: args.amount > 10000, then: reject}
      - {when: args.amount >= 100, then: review}
    default: allow
  - tool: capped_refund
    limits:
      - {sum: args.amount, max: 1e15, per: 24h, by: [agent]}
    default: allow
