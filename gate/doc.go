// Package gate asks, before an agent acts, whether it may: the gate allows the
// call, rejects it, or holds it for a person.
//
// A [Client] speaks to toolgate's own gate, over HTTP or in the same process (see
// the server package), or to the hosted Stacksona Gate. [Run] does all that a
// guarded call needs, and the Client's methods are its steps. A [Reviewer] is the
// other side: the person who decides.
package gate
