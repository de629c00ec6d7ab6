-- For wrk with one thread, which by itself stops only after a time and ignores statuses under 400.
-- Arguments: a file of tokens (a blank line is no token), the replies to wait for, the connections.

local requests, wanted, connections = {}, 0, 0
local sent, answered = 0, 0

function init(args)
  for token in io.lines(args[1]) do
    local headers = { Host = wrk.headers.Host }
    if token ~= "" then
      headers.Authorization = "Bearer " .. token
    end
    requests[#requests + 1] = wrk.format(nil, nil, headers)
  end
  wanted, connections = tonumber(args[2]), tonumber(args[3])
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

local function finish(code, message)
  print(message)
  os.exit(code)
end

function response(status, _, body)
  answered = answered + 1
  if status ~= 200 then
    finish(1, "status " .. status .. ": " .. body)
  elseif sent - answered > connections then
    -- wrk quietly reconnects after a broken connection.
    finish(1, "requests were lost")
  elseif answered == wanted then
    finish(0, "answered " .. answered)
  end
end
