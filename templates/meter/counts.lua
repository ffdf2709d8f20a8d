-- The counts by key and model: in a file for each day, which `m3deploy usage` reads, and for Prometheus.
--
-- A file has a line for each hour, key and model. Its numbers have a fixed width, so each request rewrites
-- its line in place with one small write, and a kill loses nothing. A new process begins new lines.

local counts = {}

-- In the order of a line, as in spec/meter.py.
local NAMES = {
    "requests", "refused", "prompt_tokens", "completion_tokens", "abandoned", "abandoned_tokens", "unreported",
}
local HOUR, DAY, KEPT_DAYS = 3600, 86400, 400

local since_start = {}
local hour, file, size, lines

local function path(time)
    return os.date("!usage/%Y-%m-%d.v1", time)
end

local function begin(new_hour)
    if file then file:close() end
    hour, lines = new_hour, {}
    file = io.open(path(hour), "r+") or io.open(path(hour), "w+")
    size = file and file:seek("end")
    for days = KEPT_DAYS, 2 * KEPT_DAYS do os.remove(path(hour - days * DAY)) end
end

local function add_to(rows, key, model, amounts)
    local id = key .. " " .. model
    local row = rows[id] or {key = key, model = model}
    rows[id] = row
    for _, name in ipairs(NAMES) do row[name] = (row[name] or 0) + (amounts[name] or 0) end
    return row
end

local function write(row)
    -- The line break comes first, so that a line which a full disk has cut cannot spoil the next.
    local text = string.format("\n%d %s %s", hour, row.key, row.model)
    for _, name in ipairs(NAMES) do text = text .. string.format(" %12d", row[name]) end
    if not row.offset then
        row.offset, size = size, size + #text
    end
    return file:seek("set", row.offset) and file:write(text) and file:flush()
end

function counts.add(key, model, amounts)
    add_to(since_start, key, model, amounts)
    local now = os.time()
    if not file or hour ~= now - now % HOUR then begin(now - now % HOUR) end
    if not (file and write(add_to(lines, key, model, amounts))) then
        core.Warning("cannot write " .. path(hour) .. ", so `m3deploy usage` may miss a request")
    end
end

function counts.for_prometheus()
    local text = {}
    for _, name in ipairs(NAMES) do
        local metric = "m3deploy_" .. name .. "_total"
        text[#text + 1] = "# TYPE " .. metric .. " counter\n"
        for _, row in pairs(since_start) do
            text[#text + 1] = string.format('%s{key="%s",model="%s"} %d\n', metric, row.key, row.model, row[name])
        end
    end
    return table.concat(text)
end

return counts
