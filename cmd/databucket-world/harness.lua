-- Runs one test as a coroutine in the world state. The engine takes one call at a
-- time, so each function of `world` yields a command, and Go carries it out.
local path = ...
local test

local function answer(failure, ...)
  if failure then error(failure, 0) end
  return ...
end

local function command(...)
  if coroutine.running() ~= test then
    error("only the test itself can call `world`: not a handler, a timer or a coroutine", 0)
  end
  return answer(coroutine.yield(command, ...))
end

local function whole(what, value, default)
  if value == nil then value = default end
  if type(value) ~= "number" or value % 1 ~= 0 or value < 0 or value > 2 ^ 32 - 1 then
    error(("%s must be a whole number from 0 to 4294967295, not %s"):format(what, tostring(value)), 0)
  end
  return value
end

local function id_of(player)
  if type(player) ~= "userdata" or not player.GetLevel then
    error("want a player from world.login, not " .. tostring(player), 0)
  end
  return player:GetGUIDLow()
end

local world = {}

function world.login(id, map, instance)
  command("login", whole("the character id", id), map ~= nil and whole("the map", map), whole("the instance", instance, 0))
  return GetPlayerByGUIDLow(id)
end

function world.move(player, map, instance)
  command("move", id_of(player), whole("the map", map), whole("the instance", instance, 0))
end

function world.logout(player) command("logout", id_of(player)) end

function world.chat(player, text, kind, language)
  if type(text) ~= "string" then error("the text must be a string, not " .. tostring(text), 0) end
  return command("chat", id_of(player), text, whole("the type", kind, 0), whole("the language", language, 0))
end

function world.tick(count, milliseconds)
  command("tick", whole("the count", count, 1), milliseconds ~= nil and whole("the diff", milliseconds))
end

function world.advance(time)
  command("advance", whole("the time in seconds", type(time) == "string" and eq.seconds(time) or time))
end

function world.printed() return command("printed") end

function world.errors() return { command("errors") } end

local function report(ok, first, ...)
  if not ok then return "failed", tostring(first), debug.traceback(test) end
  if coroutine.status(test) == "dead" then return "passed" end
  if first ~= command then return "failed", "the test has called coroutine.yield", debug.traceback(test) end
  return ...
end

local chunk, problem = loadfile(path)
if not chunk then error(problem, 0) end
test = coroutine.create(setfenv(chunk, setmetatable({ world = world }, { __index = _G })))
local function resume(...) return report(coroutine.resume(test, ...)) end
-- The second is for a test that has spent the budget, which stops `report` too.
return resume, function(message) return report(false, message) end
