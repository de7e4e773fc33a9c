openapi: 3.1.0
info:
  title: Example HR system
  version: "1"
servers:
  - url: http://127.0.0.1:8077
paths:
  /employees:
    get:
      operationId: listEmployees
      summary: List employees
      responses:
        "200":
          description: All the employees.
          content:
            application/json:
              schema:
                type: object
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Employee"}}
    post:
      operationId: createEmployee
      summary: Create an employee, such as a new hire
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [first_name, last_name, email]
              properties:
                first_name: {type: string, minLength: 1}
                last_name: {type: string, minLength: 1}
                email: {type: string, format: email}
                job_title: {type: string}
      responses:
        "201":
          description: The new employee.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Employee"}
  /employees/{id}/tasks:
    post:
      operationId: createTask
      summary: Give an employee an onboarding task
      parameters:
        - name: id
          in: path
          required: true
          schema: {type: string, examples: [e-1]}
        - name: Idempotency-Key
          in: header
          schema: {type: string}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [title]
              properties:
                title: {type: string, minLength: 1}
      responses:
        "201":
          description: The new task.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Task"}
components:
  schemas:
    Employee:
      type: object
      properties:
        id: {type: string}
        first_name: {type: string}
        last_name: {type: string}
        email: {type: string}
        job_title: {type: string}
        tasks: {type: array, items: {$ref: "#/components/schemas/Task"}}
    Task:
      type: object
      properties:
        id: {type: string}
        title: {type: string}
