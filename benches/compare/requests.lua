-- For wrk with one thread, which by itself stops only after a time and ignores statuses under 400.
-- Arguments: a file of tokens (a blank line is no token), the number of connections, the replies
-- to pass over, the replies to measure, and the proxy's pid.

local connections, lead_in, measured, pid
local requests, sent, answered = {}, 0, 0

function init(args)
  for token in io.lines(args[1]) do
    local headers = { Host = wrk.headers.Host }
    if token ~= "" then
      headers.Authorization = "Bearer " .. token
    end
    requests[#requests + 1] = wrk.format(nil, nil, headers)
  end
  connections, lead_in, measured = tonumber(args[2]), tonumber(args[3]), tonumber(args[4])
  pid = args[5]
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

local function fail(message)
  print(message)
  os.exit(1)
end

local function mark()
  print("mark " .. io.open("/proc/uptime"):read("*n") .. " " .. io.open("/proc/" .. pid .. "/stat"):read())
end

function response(status, _, body)
  answered = answered + 1
  if status ~= 200 then
    fail("status " .. status .. ": " .. body)
  elseif sent - answered > connections then
    -- wrk quietly reconnects after a broken connection.
    fail("requests were lost")
  elseif answered == lead_in then
    mark()
  elseif answered == lead_in + measured then
    mark()
    os.exit(0)
  end
end
