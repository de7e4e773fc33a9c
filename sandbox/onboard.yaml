key: onboard
description: Make an employee of each new hire, and give them a first task.
inputs:
  type: object
  properties:
    since: {type: string, format: date, default: "2026-01-01"}
steps:
  - id: hires
    action: ats_listApplications
    args: {status: hired, updated_after: "${inputs.since}"}
    pages: {items: "${body.data}", next: {next: "${body.next}"}}
  - id: candidates
    for_each: "${steps.hires}"
    action: ats_getCandidate
    args: {id: "${item.candidate_id}"}
  - id: employees
    for_each: "${steps.candidates}"
    once: "${item.id}"
    action: hris_createEmployee
    args:
      first_name: "${item.first_name}"
      last_name: "${item.last_name}"
      email: "${item.email}"
      job_title: "${steps.hires[index].job_title}"
  - id: tasks
    for_each: "${steps.employees}"
    once: "${item.id}"
    action: hris_createTask
    args: {id: "${item.id}", title: Choose a laptop}
output: "${steps.employees.map(e, e.id + ' ' + e.email)}"
