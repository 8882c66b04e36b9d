package layout

// TouchBit is the bit of the expiry that a transaction on a cluster flips, and
// flips back, in each row that it has only read. It moves the expiry by 34 years,
// which history's trigger can tell from a real change.
const TouchBit = "1 << 30"
