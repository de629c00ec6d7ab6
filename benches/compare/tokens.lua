-- For wrk with one thread. Arguments: a file of tokens, and how many replies to wait for.
-- wrk itself stops only after a time, and reports only statuses over 399.

local requests, wanted = {}, 0
local sent, answered = 0, 0

function init(args)
  for token in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format(nil, nil, { Host = wrk.headers.Host, Authorization = "Bearer " .. token })
  end
  wanted = tonumber(args[2])
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function response(status, _, body)
  if status ~= 200 then
    print("status " .. status .. ": " .. body)
    os.exit(1)
  end
  answered = answered + 1
  if answered == wanted then
    print("answered " .. answered)
    os.exit(0)
  end
end
