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
	MayChange     // as often a noun: "import", "run"
	LikelyChanges // a verb where a name begins with it, though a path's "/stop" may be a bus's
	Changes       // never a noun
	Destroys
)

var verbs = sync.OnceValue(func() map[string]Verb {
	table := map[string]Verb{}
	for verb, list := range map[Verb]string{
		Reads: `get list search find fetch read retrieve describe show query lookup view count check download
			browse index head info status details history exists`,
		MayChange: `archive block book build buy capture change charge claim commit complete connect copy dispatch end
			exchange export fail follow grant import install invite issue launch leave link lock merge open pay pin post
			purchase push refund register release reply request retry run schedule share sign swap switch sync tag
			transfer trigger upgrade upload verify void vote`,
		LikelyChanges: `abort accept acknowledge add allocate apply assign attach authorize bind clear clone close confirm
			decline deploy edit execute finish flush increment join kick login mark move mute patch pause publish put
			reboot refresh reload renew replace reset resize restart restore resume revert rollback rotate save set start
			stop submit subscribe suspend toggle update withdraw write`,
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
// later part of it (auth.revoke, Import_GetStatus). A leading verb decides unless
// it may be a noun; after that, a verb that reads outweighs the others.
func OwnVerb(identifier string) Verb {
	own, first := NotVerb, true
	for part := range strings.FieldsFuncSeq(identifier, func(r rune) bool { return strings.ContainsRune("._/: ", r) }) {
		verb := leadingVerb(part)
		if first && (verb == Reads || verb >= LikelyChanges) {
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
