package words

import (
	"strings"
	"sync"
)

// Verb is what a word says that an operation does.
type Verb uint8

// The verbs, in rising order of harm.
const (
	NotVerb Verb = iota
	Reads
	MayChange // changes state as a verb, but is as often a noun: "import", "run"
	Changes
	Destroys
)

var verbs = sync.OnceValue(func() map[string]Verb {
	table := map[string]Verb{}
	for verb, list := range map[Verb]string{
		Reads: `get list search find fetch read retrieve describe show query lookup view count check download
			browse index head info status details history exists`,
		MayChange: `abort accept acknowledge add allocate apply archive assign attach authorize bind block book build
			buy capture change charge claim clear clone close commit complete confirm connect copy decline deploy
			dispatch edit end execute fail finish flush follow grant import increment install invite issue join kick
			launch leave link lock login mark merge move mute open patch pause pay pin post publish purchase put reboot
			refresh refund register release reload renew replace reply request reset resize restart restore resume
			retry revert rollback rotate run save schedule set sign start stop submit subscribe suspend swap switch
			sync toggle transfer trigger update upgrade upload verify void vote withdraw write`,
		Changes: `activate approve associate cancel create deactivate deauthorize deregister detach disable
			disassociate disconnect dismiss enable insert invalidate invoke logoff logout modify promote regenerate
			reject rename resend send signout unarchive unassign unblock unfollow uninstall unlink unlock unpublish
			unregister unset unsubscribe untag upsert`,
		Destroys: `delete destroy erase kill purge remove revoke terminate wipe`,
	} {
		for word := range strings.FieldsSeq(list) {
			table[word] = verb
		}
	}
	return table
})

// VerbOf classifies one word, in any case.
func VerbOf(word string) Verb { return verbs()[strings.ToLower(word)] }

// OwnVerb finds the verb of an identifier, which may lead it (DeleteList) or a
// later part of it (auth.revoke, Import_GetStatus). Where they disagree, a verb
// that is never a noun outweighs one that reads, and that one outweighs a noun.
func OwnVerb(identifier string) Verb {
	own, first := NotVerb, true
	for part := range strings.FieldsFuncSeq(identifier, func(r rune) bool { return strings.ContainsRune("._/: ", r) }) {
		verb := leadingVerb(part)
		if first && (verb == Reads || verb >= Changes) {
			return verb
		}
		if verb == Reads || verb != NotVerb && own != Reads {
			own = verb
		}
		first = false
	}
	return own
}

func leadingVerb(text string) Verb {
	for word := range Split(text) {
		if !strings.EqualFold(word, "batch") && !strings.EqualFold(word, "bulk") {
			return VerbOf(word)
		}
	}
	return NotVerb
}
