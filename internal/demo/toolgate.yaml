sources:
  shop: {openapi: shop.yaml, base_url: SANDBOX}
  ats: {openapi: ats.yaml, base_url: SANDBOX}
  hris: {openapi: hris.yaml, base_url: SANDBOX}
policy:
  - tool: shop_createRefund
    rules:
      - {when: args.amount > 20000, then: reject, message: A refund over 200.00 needs a ticket to finance.}
      - {when: args.amount > 5000, then: review}
    limits:
      - {sum: args.amount, max: 50000, per: 24h, then: review}
    default: allow
  - tool: [hris_createEmployee, hris_createTask]
    default: allow
workflows:
  onboard: onboard.yaml
