-- wrk's script for benches/admission. Its arguments: a review's template, the phase, the number of identities, a seed.
--
-- In the phase `habits` each identity in turn mounts all of its own 2 to 60 Secrets. In `departures` one mounts two of
-- them and up to three others, or one in the next namespace, which is too little to be denied. In `sweeps` one
-- mounts up to twelve of any, anywhere, so that the classifier meets rows that it has no answer for.

local reviews, turn = {}, 0
failed, denied = 0, 0

local function mount(volumes, agent, word)
  local name = ("app%d-%s"):format(agent, word)
  volumes[#volumes + 1] = ('{"name":"%s","secret":{"secretName":"%s","defaultMode":420}}'):format(word, name)
end

-- Names that differ only in digits would be one family to the gate.
local function word(stem, index)
  return stem .. string.char(97 + index % 26, 97 + math.floor(index / 26))
end

local function review(template, phase, agent)
  local team, volumes = agent % 20, {}
  for index = 1, phase == "habits" and 2 + agent % 59 or 2 do
    mount(volumes, agent, word("usual", index))
  end
  if phase == "departures" then
    local first = math.random(3)
    local abroad = math.random(4) == 1
    for index = first, abroad and first or math.random(first, 3) do
      mount(volumes, agent, word("other", abroad and 1 or index))
    end
    if abroad then
      team, volumes = (team + 1) % 20, { volumes[3] }
    end
  end
  if phase == "sweeps" then
    team = math.random(3) == 1 and math.random(20) - 1 or team
    for _ = 1, math.random(12) do
      mount(volumes, agent, word("loot", math.random(600)))
    end
  end
  local fields = {
    USER = agent % 3 == 0 and ("person-%d"):format(agent) or ("system:serviceaccount:ci:deployer-%d"):format(agent),
    NAME = "checkout-" .. agent,
    NAMESPACE = "team-" .. team,
    SECRETS = table.concat(volumes, ","),
  }
  return wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, (template:gsub("%$(%u+)", fields)))
end

-- They are made beforehand, or wrk could not keep a server busy.
function init(args)
  local template = io.open(args[1]):read("*a"):gsub('"%$SECRETS"', "$SECRETS")
  local phase, agents = args[2], tonumber(args[3])
  math.randomseed(tonumber(args[4]))
  for index = 1, phase == "habits" and agents or 2 * agents do
    reviews[index] = review(template, phase, phase == "habits" and index - 1 or math.random(agents) - 1)
  end
  turn = math.random(#reviews)
end

function request()
  turn = turn % #reviews + 1
  return reviews[turn]
end

function response(status, _, body)
  if status ~= 200 then
    failed = failed + 1
  elseif not body:find('"allowed":true', 1, true) then
    denied = denied + 1
  end
end

local worker

function setup(thread)
  worker = thread
end

function done(summary, latency)
  local errors = summary.errors
  local failures = worker:get("failed") + errors.connect + errors.read + errors.write + errors.timeout
  print(table.concat({ summary.requests, failures, latency:percentile(99) / 1000, worker:get("denied") }, " "))
end
