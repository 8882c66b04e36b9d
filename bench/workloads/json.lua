-- A small encoder and decoder, as quests have for keeping tables in buckets.
local function encode(v)
  if type(v) == "string" then return '"' .. v:gsub('["\\]', "\\%0") .. '"' end
  if type(v) ~= "table" then return tostring(v) end
  local parts = {}
  if #v > 0 then
    for i, item in ipairs(v) do parts[i] = encode(item) end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for key, item in pairs(v) do table.insert(parts, encode(key) .. ":" .. encode(item)) end
  return "{" .. table.concat(parts, ",") .. "}"
end

local function decode(text, at)
  local first = text:sub(at, at)
  if first == '"' then
    local last = at + 1
    while text:sub(last, last) ~= '"' do last = last + (text:sub(last, last) == "\\" and 2 or 1) end
    return (text:sub(at + 1, last - 1):gsub("\\(.)", "%1")), last + 1
  elseif first ~= "[" and first ~= "{" then
    local word = text:match("^[%w.]+", at)
    return tonumber(word) or word == "true", at + #word
  end
  local result = {}
  repeat
    local key = #result + 1
    if first == "{" then key, at = decode(text, at + 1) end
    result[key], at = decode(text, at + 1)
  until text:sub(at, at) ~= ","
  return result, at + 1
end

local bag = {}
for i = 1, 50 do bag[i] = {id = 13000 + i, name = 'a "fine" sword', weight = i / 4, bound = i % 2 == 0, slots = {1, 2, 3}} end

return function()
  local text = encode(bag)
  return #text + decode(text, 1)[50].id
end
