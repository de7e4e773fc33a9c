package guard

// TakeEveryAnswerForSlow spares a test the wait after which a client may have given up.
func (g *Guard) TakeEveryAnswerForSlow() { g.clientPatience = 0 }
