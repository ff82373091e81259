-- Arguments: the number of users, the number of items, a path, and for a POST its body.
-- USER and ITEM in the path or body become random ids.
local users, items, path, body

function init(arguments)
  users, items, path, body = tonumber(arguments[1]), tonumber(arguments[2]), arguments[3], arguments[4]
end

local function filled(text)
  return (text:gsub("USER", math.random(0, users - 1)):gsub("ITEM", math.random(0, items - 1)))
end

function request()
  return wrk.format(body and "POST" or "GET", filled(path), nil, body and filled(body))
end

function done(summary, latency)
  local failed = summary.errors.status + summary.errors.timeout + summary.errors.read
  local rate = summary.requests / summary.duration * 1e6
  print(rate, latency:percentile(50) / 1000, latency:percentile(99) / 1000, failed)
end
