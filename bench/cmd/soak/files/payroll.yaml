inputs: {type: object, properties: {ref: {type: string}, amount: {type: integer}}, required: [ref, amount]}
steps:
  - {id: customer, action: bank_getCustomer, args: {id: "${inputs.ref}"}}
  - id: transfers
    after: customer
    for_each: [a, b]
    once: "${inputs.ref + item}"
    action: bank_transfer
    args: {ref: "${inputs.ref + item}", amount: "${inputs.amount}"}
output: "${steps.transfers}"
