openapi: 3.1.0
info:
  title: Example applicant tracking system
  version: "1"
servers:
  - url: http://127.0.0.1:8077
paths:
  /applications:
    get:
      operationId: listApplications
      summary: List job applications, oldest first
      parameters:
        - name: status
          in: query
          schema: {$ref: "#/components/schemas/Status"}
        - name: updated_after
          in: query
          schema: {type: string, format: date}
        - name: next
          in: query
          description: The cursor that the page before gave.
          schema: {type: string}
      responses:
        "200":
          description: A page of applications.
          content:
            application/json:
              schema:
                type: object
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Application"}}
                  next: {type: [string, "null"], description: Null on the last page.}
  /candidates/{id}:
    get:
      operationId: getCandidate
      summary: Get a candidate's name and email address
      parameters:
        - name: id
          in: path
          required: true
          schema: {type: string, examples: [c-1]}
      responses:
        "200":
          description: The candidate.
          content:
            application/json:
              schema:
                type: object
                properties:
                  id: {type: string}
                  first_name: {type: string}
                  last_name: {type: string}
                  email: {type: string}
components:
  schemas:
    Status: {type: string, enum: [interviewing, hired, rejected]}
    Application:
      type: object
      properties:
        id: {type: string}
        candidate_id: {type: string}
        job_title: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        updated_at: {type: string, format: date}
