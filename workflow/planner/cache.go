package planner

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/atomicfile"
	"github.com/toolgate/toolgate/internal/datafile"
	"github.com/toolgate/toolgate/internal/home"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
	"github.com/toolgate/toolgate/workflow/plan"
)

// Cache is a folder of plans, each in a file KEY.yaml that a person may edit.
type Cache struct{ Dir string }

// DefaultCache returns the cache in $TOOLGATE_HOME/plans.
func DefaultCache() (*Cache, error) {
	dir, err := home.Dir()
	if err != nil {
		return nil, err
	}
	return &Cache{Dir: filepath.Join(dir, "plans")}, nil
}

var legalKey = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$`) })

func checkKey(key string) error {
	if !legalKey().MatchString(key) || datafile.Named(key) || !filepath.IsLocal(key) {
		return fmt.Errorf("%q cannot be a plan's key; use up to 100 letters, digits, _, - and ., as in onboard-hires, with no file extension", words.Clip(key, 120))
	}
	return nil
}

// Path returns the file for a key, which may not exist. It fails for a key that
// would not be safe as a file's name.
func (c *Cache) Path(key string) (string, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	return filepath.Join(c.Dir, key+".yaml"), nil
}

// Cached is a plan in a cache.
type Cached struct {
	Plan   *plan.Plan
	Path   string
	Edited bool // the file is not as the planner wrote it

	origin origin
}

// origin is what a plan was made for. It stands in the file under "planned".
type origin struct {
	Goal     string            `json:"goal"`
	Tools    []string          `json:"tools,omitempty"`
	Accounts []string          `json:"accounts,omitempty"`
	Scope    string            `json:"scope,omitempty"`
	Actions  map[string]string `json:"actions"` // the fingerprint of each
	Digest   string            `json:"digest"`  // of the file, with unsigned in this place
}

const unsigned = "sha256-unsigned"

// Load reads the plan of a key. If there is none, the error wraps fs.ErrNotExist.
func (c *Cache) Load(key string) (*Cached, error) {
	path, err := c.Path(key)
	if err != nil {
		return nil, err
	}
	text, err := plan.ReadFile(path)
	if err != nil {
		return nil, err
	}
	p, err := plan.Parse(path, text)
	if err != nil {
		return nil, err
	}
	cached := &Cached{Plan: p, Path: path}
	if planned := p.Planned(); planned != nil {
		if err := json.Unmarshal(planned, &cached.origin); err != nil {
			return nil, fmt.Errorf("%s: planned is not as the planner wrote it; restore it, or remove it: %w", path, err)
		}
	}
	cached.Edited = cached.origin.Digest != digest(replaceLast(text, cached.origin.Digest, unsigned))
	return cached, nil
}

// Check fails if an action that the plan uses has changed since it was planned. It
// does not replace [plan.Plan.Check], which also finds the actions that are gone.
func (c *Cached) Check(tools *toolgate.Set) error {
	var changed []string
	for name, now := range fingerprints(c.Plan, tools) {
		if then, recorded := c.origin.Actions[name]; recorded && then != now {
			changed = append(changed, name)
		}
	}
	if slices.Sort(changed); changed != nil {
		return fmt.Errorf("the schema of %s has changed since %s was planned; plan again, or review the file and delete those lines under planned.actions",
			words.List(changed, 10), c.Path)
	}
	return nil
}

// stale says why the plan does not answer a request.
func (c *Cached) stale(wanted origin, tools *toolgate.Set) error {
	switch had := c.origin; {
	case had.Goal != wanted.Goal:
		return errors.New("it was planned for another goal")
	case !slices.Equal(had.Tools, wanted.Tools) || !slices.Equal(had.Accounts, wanted.Accounts) || had.Scope != wanted.Scope:
		return errors.New("it was planned for other tools or accounts")
	}
	if err := c.Check(tools); err != nil {
		return err
	}
	return c.Plan.Check(tools).Err()
}

func fingerprints(p *plan.Plan, tools *toolgate.Set) map[string]string {
	all := map[string]string{}
	for _, step := range p.Steps {
		if tool := tools.Lookup(step.Action); tool != nil && all[step.Action] == "" {
			input, _ := oneAccount(tool).InputSchema() // the checker reports a flawed one
			all[step.Action] = digest(fmt.Appendf(nil, "%s %s %s %s %s", tool.Effect(), tool.Method(), tool.Path(), sorted(input), sorted(tool.ReplySchema())))
		}
	}
	return all
}

// oneAccount takes the choice of an account out of a tool's schema. A step makes it
// with its own key, and a new customer does not change an action.
func oneAccount(tool *toolgate.Tool) *toolgate.Tool { return tool.WithAccount("") }

func sorted(schema []byte) []byte {
	out, _ := jsontext.AppendFormat(nil, schema, jsontext.ReorderRawObjects(true), jsontext.AllowDuplicateNames(true)) // an error leaves it as it is
	return out
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("sha256-%x", sum[:12])
}

func replaceLast(text []byte, old, with string) []byte {
	at := bytes.LastIndex(text, []byte(old))
	if at < 0 {
		return text
	}
	return slices.Concat(text[:at], []byte(with), text[at+len(old):])
}

// save writes a plan. A file that a person has edited, even while the model was at
// work, is first copied to a name of its own, which is returned.
func (c *Cache) save(p *plan.Plan, from origin, tools *toolgate.Set) (kept string, err error) {
	from.Actions, from.Digest = fingerprints(p, tools), unsigned
	planned, err := rawjson.Marshal(from)
	if err != nil {
		return "", err
	}
	whole := p.JSON()
	text, err := datafile.AsYAML(rawjson.Trusted(fmt.Appendf(whole[:len(whole)-1], `,"planned":%s}`, planned)))
	if err != nil {
		return "", err
	}
	path, err := c.Path(p.Key)
	if err != nil {
		return "", err
	}
	if old, err := c.Load(p.Key); err == nil && old.Edited || err != nil && !errors.Is(err, fs.ErrNotExist) {
		edited, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		kept = path + "." + digest(edited) + ".bak"
		if err := atomicfile.Write(kept, edited); err != nil {
			return "", err
		}
	}
	return kept, atomicfile.Write(path, replaceLast(text, unsigned, digest(text)))
}
