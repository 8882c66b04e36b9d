package sqlconn

// AgeGuests is as if a lifetime had passed since each connection's greeting.
func (p *Pool) AgeGuests() {
	for _, g := range p.guests.guests {
		g.asked = g.asked.Add(-lifetime)
	}
}

// Guests counts the connections that a borrowed pool remembers.
func (p *Pool) Guests() int { return len(p.guests.guests) }
