package plan

import "github.com/toolgate/toolgate"

// Check finds what is wrong with the plan for these tools. It calls none of them.
func (p *Plan) Check(tools *toolgate.Set) Findings {
	r := report{Plan: p}
	for _, s := range p.Steps {
		if tool, err := tools.Tool(s.Action); err != nil {
			r.fail(s.at.in("action"), "%v", err)
		} else if s.pages != nil && tool.Effect() != toolgate.Read {
			r.fail(s.at.in("pages"), "only a read has pages")
		}
	}
	return r.sorted()
}

// CheckText is [Parse] and [Plan.Check] in one, so that the faults of both kinds are
// found at once. The plan is nil unless all the findings are warnings.
func CheckText(name string, text []byte, tools *toolgate.Set) (*Plan, Findings) {
	p, findings := parse(name, text)
	if p == nil {
		return nil, findings
	}
	r := report{p, append(findings, p.Check(tools)...)}
	if findings = r.sorted(); findings.Err() != nil {
		return nil, findings
	}
	return p, findings
}
