-- Holds each named key to its limits, and counts what it uses. haproxy.cfg says when each part runs.

local Answer = require("answers")
local counts = require("counts")

-- For a request whose answer tells no usage. The guess counts against the limit, and is never reported.
local BYTES_PER_TOKEN = 4

-- By key: the requests that are open, and the requests and tokens that its limits have yet to forgive.
local accounts = {}

local function seconds_now()
    local now = core.now()
    return now.sec + now.usec / 1e6
end

-- Forgives what has passed: each limit refills evenly, all of it in a minute.
local function refill(account)
    local now = seconds_now()
    local minutes = math.max(0, now - account.refilled_at) / 60
    account.requests = math.max(0, account.requests - minutes * account.requests_per_minute)
    account.tokens = math.max(0, account.tokens - minutes * account.tokens_per_minute)
    account.refilled_at = now
end

-- The account of a request's key, with the limits that the request brings. 0 stands for no limit.
local function account_of(txn)
    local key = txn.f:req_fhdr("M3deploy-Key")
    local account = accounts[key] or {key = key, open = 0, requests = 0, tokens = 0, refilled_at = 0}
    accounts[key] = account
    local requests, concurrent, tokens = txn.f:req_fhdr("M3deploy-Limits"):match("(%d+) (%d+) (%d+)")
    account.requests_per_minute, account.tokens_per_minute = tonumber(requests), tonumber(tokens)
    account.concurrent = tonumber(concurrent)
    refill(account)
    return account
end

local function seconds_until_room(used, per_minute)
    return per_minute > 0 and (used + 1 - per_minute) * 60 / per_minute or 0
end

-- The limit that a new request would break, and the seconds to wait. Nothing if it may pass.
local function obstacle(account)
    local for_requests = seconds_until_room(account.requests, account.requests_per_minute)
    local for_tokens = seconds_until_room(account.tokens, account.tokens_per_minute)
    if for_tokens > math.max(0, for_requests) then
        return account.tokens_per_minute .. " tokens a minute", for_tokens
    elseif for_requests > 0 then
        return account.requests_per_minute .. " requests a minute", for_requests
    elseif account.concurrent > 0 and account.open >= account.concurrent then
        return account.concurrent .. " requests at once", 1
    end
end

local function model_of(txn)
    return txn.f:req_fhdr("M3deploy-Model") or "-"
end

core.register_action("admit", {"http-req"}, function(txn)
    local account = account_of(txn)
    local limit, seconds = obstacle(account)
    if limit then
        counts.add(account.key, model_of(txn), {refused = 1})
        txn:set_var("txn.refusal", "The key " .. account.key .. " has reached its limit of " .. limit .. ".")
        txn:set_var("txn.retry_after", math.ceil(seconds))
    else
        txn:set_var("txn.admitted", account.key)
    end
end)

local function respond(applet, status, kind, body)
    applet:set_status(status)
    applet:add_header("Content-Type", kind)
    applet:add_header("Content-Length", #body)
    applet:start_response()
    applet:send(body)
end

core.register_service("refuse", "http", function(applet)
    -- Caddy would take an answer that comes before it has sent the whole body for a broken connection.
    while #applet:receive(65536) > 0 do end
    local body = '{"error": {"message": "%s", "type": "%s", "param": null, "code": "rate_limit_exceeded"}}'
    local message = applet:get_var("txn.refusal")
    applet:add_header("Retry-After", applet:get_var("txn.retry_after"))
    respond(applet, 429, "application/json", body:format(message, message:find("tokens a") and "tokens" or "requests"))
end)

core.register_service("metrics", "http", function(applet)
    respond(applet, 200, "text/plain; version=0.0.4", counts.for_prometheus())
end)

-- A filter, of which each request has one: it holds the request's place, and reads its answer.
local Count = {id = "count", flags = filter.FLT_CFG_FL_HTX}
Count.__index = Count

function Count:new()
    return setmetatable({answer = Answer.new()}, Count)
end

function Count:http_headers(txn, message)
    if message:is_resp() then
        self.has_answer, self.is_error = true, txn.f:status() ~= 200
        if self.account and not self.is_error then filter.register_data_filter(self, message.channel) end
    elseif txn:get_var("txn.admitted") then
        local account = accounts[txn:get_var("txn.admitted")]
        self.account, self.model = account, model_of(txn)
        self.body_bytes = tonumber(txn.f:req_fhdr("Content-Length") or "") or 0
        self.is_free = txn.f:method() == "GET" or txn.f:path() == "/v1/messages/count_tokens"
        -- Only so that `http_end` is called for the request too.
        filter.register_data_filter(self, message.channel)
        account.open = account.open + 1
        if account.requests_per_minute > 0 then account.requests = account.requests + 1 end
    end
end

function Count:http_payload(_, message)
    if not message:is_resp() then return end
    self.answer:read(message:body() or "")
    if self.answer.is_whole then self:settle(true) end
end

function Count:http_end(_, message)
    if message:is_resp() then self:settle(true) else self.was_passed_on = true end
end

-- The request's side can end while the last of the answer is still to be read.
function Count:end_analyze(txn, channel)
    local balancer_hung_up = not self.was_passed_on or txn:get_var("txn.status") == 502
    if balancer_hung_up and not self.has_answer then self:forget() end
    if channel:is_resp() or not self.has_answer then self:settle(self.is_error) end
end

-- Undoes the admission of a request that the front will send again, so that it counts once.
function Count:forget()
    local account = self.account
    if not account then return end
    self.account = nil
    account.open, account.requests = account.open - 1, math.max(0, account.requests - 1)
end

-- Gives the place back, and counts the request. Only the first call does anything.
function Count:settle(is_whole)
    local account = self.account
    if not account then return end
    self.account = nil
    account.open = account.open - 1

    local prompt, completion = self.answer:tokens()
    local tokens = prompt and prompt + completion or 0
    local is_unreported = not (prompt or self.is_error or self.is_free)
    if account.tokens_per_minute > 0 then
        local guess = math.min(self.body_bytes // BYTES_PER_TOKEN + self.answer.events, account.tokens_per_minute)
        refill(account)
        account.tokens = account.tokens + (is_unreported and guess or tokens)
    end
    counts.add(account.key, self.model, is_whole and {
        requests = 1, prompt_tokens = prompt, completion_tokens = completion, unreported = is_unreported and 1 or 0,
    } or {abandoned = 1, abandoned_tokens = tokens})
end

core.register_filter("count", Count, function(count) return count end)
