local player = world.login(1)

-- turn_in checks what the player is told, and then has.
local function turn_in(said, pelts, tokens)
  world.printed()
  world.chat(player, "#reward")
  local got = { world.printed(), player:GetBucket("example_pelts"), player:GetBucket("example_tokens") }
  assert(got[1] == said and got[2] == pelts and got[3] == tokens, table.concat(got, ", "))
end

player:SetBucket("example_pelts", 4)
turn_in("Player1 needs 5 pelts", "4", "")

-- The payment fails after the pelts were taken, and nothing changes.
player:SetBucket("example_pelts", 10)
player:SetBucket("example_tokens", "broken")
turn_in("", "10", "broken")
assert(world.errors()[1]:find("not an integer"))

-- Then it pays, once.
player:DeleteBucket("example_tokens")
turn_in("Player1 gets 10 tokens", "5", "10")
world.move(player, 1)
turn_in("Player1 has had today's reward", "5", "10")

-- A bucket is live through the last second of its time.
world.advance("D1")
turn_in("Player1 has had today's reward", "5", "10")
world.advance(1)
turn_in("Player1 gets 10 tokens", "0", "20")
