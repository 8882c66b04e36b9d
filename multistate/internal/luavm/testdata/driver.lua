-- Runs chunks, under our runtime or under Lua's own, and spells out their results.
local function show(v, depth)
  if type(v) == "string" then
    return '"' .. v:gsub("[%c\128-\255]", function(c) return "\\" .. c:byte() end) .. '"'
  elseif type(v) == "number" then
    -- Lua 5.1 keeps one constant for both 0 and -0, so the sign of a zero is luck.
    return v ~= v and "nan" or v == 0 and "0" or ("%.17g"):format(v)
  elseif type(v) == "table" and depth < 3 then
    local fields = {}
    for key, value in pairs(v) do fields[#fields + 1] = show(key, depth + 1) .. "=" .. show(value, depth + 1) end
    table.sort(fields)
    return "{" .. table.concat(fields, ",") .. "}"
  end
  return (v == nil or type(v) == "boolean") and tostring(v) or type(v)
end

local function showAll(...)
  local texts = {}
  for i = 1, select("#", ...) do texts[i] = show((select(i, ...)), 0) end
  return table.concat(texts, " ")
end

local function run(source)
  local trace = {}
  local env = setmetatable({}, {__index = _G})
  function env.out(...)
    trace[#trace + 1] = showAll(...) .. ";"
    return ...
  end
  -- why gives a function's error, without its place.
  function env.why(f) return (select(2, pcall(f)):gsub("^.-:%d+: ", "")) end
  local chunk = loadstring(source)
  if not chunk then return "syntax error" end
  local function finish(ok, ...) return table.concat(trace) .. (ok and showAll(...) or "error") end
  return finish(pcall(setfenv(chunk, env)))
end

if not arg then return run end
for size in io.lines() do print(run(io.read(tonumber(size)))) end
