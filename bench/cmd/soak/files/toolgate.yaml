sources:
  bank:
    openapi: bank.yaml
    base_url: BANK
    timeout: 6s
    accounts: {eu: {bearer_env: EU_KEY}, us: {bearer_env: US_KEY}}
agents:
  support: {key_env: SUPPORT_KEY, rate_limit: {calls: 100000, per: 1m}}
reviewers:
  finance: {key_env: FINANCE_KEY}
  audit: {key_env: AUDIT_KEY}
policy:
  - tool: [bank_pay, bank_transfer]
    rules:
      - {when: args.amount >= 850, then: review}
      - {when: args.amount >= 950, then: review, approvals: 2}
      - {when: args.amount >= 990, then: reject}
    limits:
      - {sum: args.amount, max: 1000000000, per: 5m, by: [account]}
    default: allow
workflows: {payroll: payroll.yaml}
