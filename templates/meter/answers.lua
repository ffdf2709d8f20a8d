-- Reads the token counts out of an answer as it passes, whole or streamed, and keeps none of its text.
--
-- It follows JSON's strings and braces, so `usage` counts only where an engine itself writes it. The same
-- word in a model's text, a tool call's arguments or an echoed schema lies in a string, or deeper.

local Answer = {}
Answer.__index = Answer

local function set(words)
    local members = {}
    for word in words:gmatch("%S+") do members[word] = true end
    return members
end

-- The objects that hold counts, by their keys from the top. SGLang's reranker has a meta_info for each result.
local REPORTS = set("/usage /message/usage /response/usage /meta_info")
local KEYS = set([[usage message response meta_info prompt_tokens completion_tokens total_tokens
    input_tokens output_tokens cache_read_input_tokens cache_creation_input_tokens]])
local LONGEST_KEY = 32
-- A client may hang up as soon as it has one of these events, or [DONE].
local LAST_EVENTS = set("message_stop response.completed response.incomplete response.failed")
local QUOTE, OPEN, BACKSLASH = ('"{\\'):byte(1, 3)

function Answer.new()
    -- `paths` has an entry for each open object: its path, or false if no report can lie in it.
    return setmetatable({paths = {}, counts = {}, events = 0, gap = ""}, Answer)
end

-- Reads on in a string, and returns the position to go on from.
function Answer:read_string(data, from)
    local stop = data:match('^[^"\\]*()', self.escaped and from + 1 or from)
    local mark = data:byte(stop)
    if #self.text <= LONGEST_KEY then
        self.text = self.text .. data:sub(from, mark == QUOTE and stop - 1 or stop)
    end
    self.escaped = mark == BACKSLASH
    if mark == QUOTE then
        self.key, self.text = KEYS[self.text] and self.text, nil
    end
    return stop + 1
end

-- Reads on to the next string or brace. The gap before it is kept only after a known key, or between events.
function Answer:read_gap(data, from)
    local stop = data:match('^[^"{}]*()', from)
    local mark, depth = data:byte(stop), #self.paths
    if self.key or depth == 0 then
        self.gap = (self.gap .. data:sub(from, stop - 1)):sub(-256)
        self.is_whole = self.is_whole or (depth == 0 and self.gap:find("[DONE]", 1, true) ~= nil)
    end
    if not mark then return stop end

    if self.key and REPORTS[self.paths[depth]] then
        self:note(self.paths[depth], self.key, tonumber(self.gap:match("^%s*:%s*(%d+)") or ""))
    end
    if mark == QUOTE then
        self.text = ""
    elseif mark == OPEN then
        self:open(depth)
    else
        self.paths[depth] = nil
        self.is_whole = self.is_whole or (depth == 1 and LAST_EVENTS[self.event])
    end
    self.key, self.gap = nil, ""
    return stop + 1
end

function Answer:open(depth)
    if depth == 0 then
        self.events, self.event = self.events + 1, self.gap:match("event: *(%S+)")
        self.paths[1] = ""
    else
        local parent = self.paths[depth]
        local is_its_value = self.key and self.gap:find("^%s*:%s*$")
        self.paths[depth + 1] = parent and is_its_value and parent .. "/" .. self.key or false
    end
end

-- A stream's later count replaces its earlier one. A reranker's results add up.
function Answer:note(path, name, count)
    if count then
        self.counts[name] = count + (path == "/meta_info" and self.counts[name] or 0)
    end
end

function Answer:scan(data, at)
    while at <= #data do
        at = self.text and self:read_string(data, at) or self:read_gap(data, at)
    end
end

function Answer:scan_latest()
    if self.latest then self:scan(self.latest, 1) end
    self.latest = nil
end

-- Of a stream's whole chunks only the latest with a usage matters, so scanning waits until the end.
function Answer:read(data)
    local at = 1
    while #self.paths == 0 and not self.text and not self.gap:find("%S") do
        local chunk = data:match("^data: {[^\n]*\n\n", at)
        if not chunk then break end
        self.latest = chunk:find('"usage": ?{') and chunk or self.latest
        self.events, at = self.events + 1, at + #chunk
    end
    if at <= #data then
        self:scan_latest()
        self:scan(data, at)
    end
end

-- The tokens of the prompt and of the completion, or nil if the answer has told none.
function Answer:tokens()
    self:scan_latest()
    local counts = self.counts
    if not next(counts) then return nil end
    local completion = counts.completion_tokens or counts.output_tokens or 0
    -- Anthropic's form leaves the cached tokens out of input_tokens.
    local cached = (counts.cache_read_input_tokens or 0) + (counts.cache_creation_input_tokens or 0)
    local input = counts.input_tokens and counts.input_tokens + cached
    return counts.prompt_tokens or input or counts.total_tokens or 0, completion
end

return Answer
