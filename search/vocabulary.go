package search

import (
	"strings"
	"sync"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
)

// stem returns the term of a lower-case word.
func stem(word string) string {
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

// intent is what a request or an operation does, in the broadest terms.
type intent uint8

const (
	noIntent intent = iota
	toRead
	toCreate
	toUpdate
	toDelete
	toAct // some other change: send, restart, approve
)

type vocabulary struct {
	stop     map[string]bool     // words
	intents  map[string]intent   // by word
	synonyms map[string][]string // by term
}

var theVocabulary = sync.OnceValue(func() *vocabulary {
	v := &vocabulary{stop: map[string]bool{}, intents: map[string]intent{}, synonyms: map[string][]string{}}
	for word := range strings.FieldsSeq(stopWords) {
		v.stop[word] = true
	}
	for intent, list := range intentWords {
		for word := range strings.FieldsSeq(list) {
			v.intents[word] = intent
		}
	}
	for group := range strings.SplitSeq(synonymGroups, ",") {
		var terms []string
		for word := range strings.FieldsSeq(group) {
			terms = append(terms, stem(word))
		}
		for _, term := range terms {
			for _, other := range terms {
				if other != term {
					v.synonyms[term] = append(v.synonyms[term], other)
				}
			}
		}
	}
	return v
})

const stopWords = `a about after again all also am an and any anyone are as at be because been before being both but by can
	could did do does doing don during each else for from further had has have having he her here hers him his how i if in
	into is it its just ll me might mine more most much must my myself no nor not now of on once only onto or other our
	ours please re s she should so some something still such t than that the their theirs them then there these they this
	those through to too until us ve very via want was we were what when where whether which while who whom whose why will
	with would yet you your yours`

var intentWords = map[intent]string{
	toRead: `get list show find search fetch retrieve read view see look lookup check count describe query display browse
		download inspect tell what which who when where how is are does did has have`,
	toCreate: `create add new make insert register open start generate post upload invite schedule book place write draft
		record log submit`,
	toUpdate: `update edit change modify rename set patch put replace adjust correct fix move mark reschedule`,
	toDelete: `delete remove erase destroy drop purge wipe discard revoke kick`,
	toAct: `send cancel approve reject close reopen merge restart reboot stop resume pause suspend enable disable activate
		deactivate archive restore assign unassign publish trigger run execute refund capture void pay transfer share copy
		clone reset rotate renew lock unlock block unblock mute follow unfollow subscribe unsubscribe attach detach accept
		decline confirm retry resend import deploy`,
}

// synonymGroups are words that APIs and the people who use them swap for one another.
const synonymGroups = `
	get retrieve fetch read show view, list show browse, search find lookup query, create add new make insert,
	update edit change modify patch, delete remove erase destroy, cancel abort void, stop halt terminate kill,
	start begin launch trigger run, restart reboot, copy clone duplicate, enable activate, disable deactivate suspend,
	send post deliver, approve accept, reject decline deny, close resolve, restore recover undelete, verify validate check,
	download export, upload import, block ban, revoke invalidate, subscribe follow watch, retry resend rerun,
	book schedule reserve, buy purchase, rename name, share permission, assign allocate, login signin authenticate,
	logout signout, reset regenerate, archive close, refund reimburse, pay payment charge,
	user member person people, employee worker staff, customer client buyer, vendor supplier, company organization org business,
	contact lead, candidate applicant, team group, admin administrator, owner creator, student pupil learner, course class,
	message msg, email mail, sms text, phone telephone, comment note remark, reply response answer, chat conversation,
	channel room, notification alert, meeting event appointment, booking reservation appointment, attendee participant guest,
	issue ticket bug, task todo, project workspace, label tag, repository repo, directory folder, file document attachment,
	image picture photo, video movie film, song track, spreadsheet sheet workbook, database db, server instance vm machine,
	volume disk, backup snapshot, deployment deploy release, job pipeline build, webhook hook callback, certificate cert ssl tls,
	domain hostname, key token credential, configuration config setting preference, variable env, statistics stats metrics analytics,
	log history, status state, info information detail, invoice bill, price cost rate, product item article sku, inventory stock,
	coupon discount voucher promotion, subscription plan, shipment shipping delivery parcel, cart basket, payout withdrawal,
	balance funds, salary wage compensation, vacation holiday leave absence, dispute chargeback, quote estimate,
	address location, review rating, application app, category genre, current latest recent, favorite like star, limit quota`
