-- "#reward" turns 5 pelts into 10 tokens, once a day. If anything in the function
-- fails, the pelts stay and the day is not used up.
local NO_PELTS = {}

RegisterPlayerEvent(18, function(_, player, text)
  if text ~= "#reward" then return end
  local ok, result = pcall(player.OnceBucket, player, "example_rewarded", function()
    if player:IncrBucket("example_pelts", -5) < 0 then error(NO_PELTS) end
    player:IncrBucket("example_tokens", 10)
  end, "D1")
  if ok then
    print(player:GetName() .. (result and " gets 10 tokens" or " has had today's reward"))
  elseif result == NO_PELTS then
    print(player:GetName() .. " needs 5 pelts")
  else
    error(result, 0)
  end
  return false
end)
