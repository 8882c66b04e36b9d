local ann, bob = world.login(1, 0), world.login(2, 1)
local function tokens(owner) return owner:GetBucket("example_tokens") end
ann:SetBucket("example_tokens", 10)

assert(world.chat(ann, "#give 2 7") == false, "nobody hears a command")
assert(tokens(ann) == "3" and tokens(bob) == "7")
world.tick()
assert(world.printed():find("Player1 gave away 7 tokens"))

world.chat(ann, "#give 2 4")
assert(world.printed() == "Player1 has too few tokens")
assert(tokens(ann) == "3" and tokens(bob) == "7")

-- Character 3 is offline, and finds the tokens at its login.
world.chat(bob, "#give 3 5")
assert(tokens(bob) == "2" and tokens(world.login(3)) == "5")
