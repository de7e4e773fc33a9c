openapi: 3.1.0
info:
  title: Example shop
  version: "1"
servers:
  - url: http://127.0.0.1:8077
paths:
  /orders:
    get:
      operationId: listOrders
      summary: List orders
      parameters:
        - name: status
          in: query
          schema: {type: string, enum: [paid, refunded]}
      responses:
        "200":
          description: The orders.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Order"}}
  /orders/{id}:
    parameters:
      - $ref: "#/components/parameters/OrderID"
    get:
      operationId: getOrder
      summary: Get an order
      responses:
        "200":
          description: The order.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
  /orders/{id}/refunds:
    parameters:
      - $ref: "#/components/parameters/OrderID"
    post:
      operationId: createRefund
      summary: Refund an order, in whole or in part
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [amount]
              properties:
                amount: {type: integer, minimum: 1, description: In cents.}
                reason: {type: string, enum: [damaged, late, other]}
      responses:
        "201":
          description: The order after the refund.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
components:
  parameters:
    OrderID:
      name: id
      in: path
      required: true
      schema: {type: string, examples: [o-1001]}
  schemas:
    Order:
      type: object
      properties:
        id: {type: string}
        status: {type: string, enum: [paid, refunded]}
        total: {type: integer, description: In cents.}
        refunded: {type: integer, description: In cents.}
        client_secret: {type: string, description: Lets a browser finish the payment.}
