inputs: {properties: {since: {type: string}, count: {type: integer, default: 1}}}
steps:
  - id: hires
    action: ats_listApplications
    account: eu
    args:
      status: hried
      updated: "${inputs.sinse}"
      next: "${inputs.count}"
      updated_after: "${inputs.since}"
    pages: {items: "${body.items}", next: {cursor: "${body.next}"}}
  - id: candidates
    foreach: "${steps.hires}"
    action: ats_getCandidates
    args: {id: "${item.candidate_id}"}
  - id: employees
    for_each: "${steps.hires.data}"
    if: item.status == 'hired'
    action: hris_createEmployee
    after: [tasks]
    args: {first_name: 7, last_name: "${item.name +}"}
  - id: tasks
    action: hris_createTask
    account: uk
    args: {id: "${steps.employees[0].identifier}", title: "Greet ${steps.employees[0]}"}
    pages: {items: "${body.data", next: link}
output: "${steps.task}"
