"""A stand-in for the Hugging Face Hub, which the real huggingface_hub client lists and downloads from.

It shows the same repositories through ModelScope's API too, as the modelscope-hub client reads that.
As the real hubs do, it redirects the download of a large file to another host, its CDN.
The CDN also speaks as much of Xet as the real hf_xet needs to download, written from that client's source.
"""

import contextlib
import hashlib
import json
import re
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

LFS_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".gguf", ".onnx", ".model")
LFS_VERSION = "version https://git-lfs.github.com/spec/v1"
CHUNK_BYTES = 64 * 1024
API = re.compile(r"/api/models/(?P<repo>[^/]+/[^/]+)(/(?P<verb>revision|tree)/(?P<revision>[^/]+)/?)?")
DOWNLOAD = re.compile(r"/(?P<repo>[^/]+/[^/]+)/(?P<verb>resolve)/(?P<revision>[^/]+)/(?P<path>.+)")
XET = re.compile(r"/(?P<verb>xet-read-token|v2/reconstructions|xorbs)/(?P<hash>[0-9a-f]{64})")
XET_TOKEN = "xet-token"
MODELSCOPE = re.compile(r"/api/v1/models/(?P<repo>[^/]+/[^/]+)/(?P<verb>repo|repo/files|commits)")


@dataclass
class Fault:
    pattern: str
    times: float
    status: int | None = None
    headers: dict | None = None
    die_after: int | None = None
    stall_after: int | None = None
    flip_bit: bool = False
    at_cdn: bool = False


class File:
    def __init__(self, path, content):
        self.content = content
        self.listing = {"type": "file", "path": path, "size": len(content)}
        blob = content
        if path.endswith(LFS_SUFFIXES):
            sha256 = hashlib.sha256(content).hexdigest()
            blob = f"{LFS_VERSION}\noid sha256:{sha256}\nsize {len(content)}\n".encode()
            self.listing["lfs"] = {"oid": sha256, "size": len(content), "pointerSize": len(blob)}
        self.listing["oid"] = hashlib.sha1(b"blob %d\0%b" % (len(blob), blob)).hexdigest()
        self.etag = self.listing.get("lfs", self.listing)["oid"]


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, hub, address, port):
        super().__init__((address, port), Handler)
        self.hub, self.name = hub, address + ("" if port == 80 else f":{self.server_address[1]}")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def url(self):
        return f"{'https' if self.hub.tls else 'http'}://{self.name}"

    def server_bind(self):  # without HTTPServer's reverse lookup
        TCPServer.server_bind(self)

    def get_request(self):
        connection, address = super().get_request()
        return self.hub.tls.wrap_socket(connection, server_side=True) if self.hub.tls else connection, address

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # clients do hang up
            super().handle_error(request, client_address)

    def close(self):
        self.shutdown()
        self.server_close()


class Hub(Server):
    """Serves from threads of this process. Tests without a lab use `Hub()`, on loopback."""

    def __init__(self, address="127.0.0.1", port=0, cdn_address=None):
        self.page_size = 50
        self.tls = None
        self.resumes = True  # some mirrors ignore Range
        self.connection_bytes_per_second = float("inf")  # a CDN limits each connection
        self.sent = Counter()  # bytes of content, by the file's path
        self.requests = []  # (client's address, method, path). A request for one byte has the method PROBE.
        self.offers_xet = False
        self.xet_files = {}  # (repository, file), by the hash that was offered
        self.lists_commits = True  # some mirrors of ModelScope do not
        self.commits, self.refs, self.access = {}, {}, {}
        self.faults = []
        self.lock = threading.Lock()
        self.healed = threading.Event()
        super().__init__(self, address, port)
        if cdn_address:
            self.cdn = Server(self, cdn_address, port)

    @cached_property
    def cdn(self):
        return Server(self, self.server_address[0], 0)

    def use_tls(self, context):
        self.tls = context

    def close(self):
        self.heal()
        super().close()
        if "cdn" in vars(self):
            self.cdn.close()

    def add(self, repo, files, *, ref="main", commit=None, token=None, gated=False):
        """Commit `files` (path -> bytes) and return the commit. `token` makes it private, or `gated`."""
        files = {path: File(path, content) for path, content in sorted(files.items())}
        commit = (
            commit or hashlib.sha1(json.dumps([file.listing for file in files.values()]).encode()).hexdigest()
        )
        self.commits[repo, commit] = files
        self.refs[repo, ref] = commit
        self.access[repo] = (token, gated)
        return commit

    def head(self, repo):
        return self.refs[repo, "main"]

    def fail(self, pattern="*", *, times=float("inf"), **how):
        """Spoil the next `times` requests whose URL path matches `pattern`.

        `status` (with `headers`) refuses any request to the hub, or with `at_cdn` to its CDN. These
        spoil a download: `flip_bit`, and `die_after` or `stall_after` that many bytes.
        """
        self.faults.append(Fault(pattern, times, **how))

    def heal(self):
        """End all faults. Stalled downloads are dropped."""
        self.faults = []
        healed, self.healed = self.healed, threading.Event()
        healed.set()

    def take_fault(self, path, is_download, at_cdn):
        with self.lock:
            for fault in self.faults:
                applies = fault.at_cdn == at_cdn if fault.status else is_download
                if fault.times > 0 and fnmatch(path, fault.pattern) and applies:
                    fault.times -= 1
                    return fault
        return Fault("", 0)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        self.method = "PROBE" if self.headers.get("Range") == "bytes=0-0" else self.command
        self.url_path, at_cdn = url.path, self.server is not hub
        hub.requests.append((self.client_address[0], self.method, url.path))
        if (fault := hub.take_fault(url.path, False, at_cdn)).status:
            return self.reply(fault.status, {"error": self.responses[fault.status][0]}, fault.headers)
        if route := XET.fullmatch(url.path):
            return self.as_xet(route["verb"], *hub.xet_files[route["hash"]])
        if at_cdn:
            return self.as_cdn(DOWNLOAD.fullmatch(url.path), url.query)
        if route := MODELSCOPE.fullmatch(url.path):
            return self.as_modelscope(route, {key: value for key, (value,) in parse_qs(url.query).items()})
        if not (route := API.fullmatch(url.path) or DOWNLOAD.fullmatch(url.path)):
            return self.reply(200 if url.path == "/" else 404, {})
        repo, revision = route["repo"], unquote(route["revision"] or "main")
        token, gated = hub.access.get(repo, (None, False))
        given = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if repo not in hub.access or (token and not gated and given != token):
            return self.refuse(404 if given else 401, "RepoNotFound", "Repository not found")
        if gated and given != token and route["verb"] == "resolve":  # its listing is public
            return self.refuse(403 if given else 401, "GatedRepo", f"Access to model {repo} is restricted.")
        commit = hub.refs.get((repo, revision), revision)
        if (files := hub.commits.get((repo, commit))) is None:
            return self.refuse(404, "RevisionNotFound", f"Invalid rev id: {revision}")
        if route["verb"] == "tree":
            return self.send_page(files, url)
        if route["verb"] != "resolve":
            siblings = [{"rfilename": path} for path in files]
            about = {
                "id": repo,
                "sha": commit,
                "gated": gated and "manual",
                "private": bool(token and not gated),
            }
            return self.reply(200, about | {"siblings": siblings})
        if file := files.get(unquote(route["path"])):
            return self.offer_file(repo, commit, file)
        return self.refuse(404, "EntryNotFound", "Entry not found")

    do_HEAD = do_GET

    def as_cdn(self, route, query):
        """The signature is all the login there is. Object stores refuse a second one."""
        if query != "Signature=signed" or "Authorization" in self.headers:
            return self.reply(400, {"error": "Only one auth mechanism allowed"})
        files = self.server.hub.commits[route["repo"], route["revision"]]
        return self.send_file(files[unquote(route["path"])], route["revision"])

    def offer_file(self, repo, commit, file):
        if "lfs" not in file.listing:
            return self.send_file(file, commit)
        signed = (
            f"{self.server.cdn.url}/{repo}/resolve/{commit}/{quote(file.listing['path'])}?Signature=signed"
        )
        linked = {
            "X-Repo-Commit": commit,
            "X-Linked-ETag": f'"{file.etag}"',
            "X-Linked-Size": len(file.content),
        }
        if self.server.offers_xet:
            self.server.xet_files[file.etag] = repo, file
            linked["X-Xet-Hash"] = file.etag
            linked["X-Xet-Refresh-Route"] = f"{self.server.url}/xet-read-token/{file.etag}"
        return self.reply(302, {}, {"Location": signed, **linked})

    def as_xet(self, verb, repo, file):
        """Each piece of a file is a xorb of one chunk, which is not compressed."""
        hub, size = self.server.hub, len(file.content)
        wanted = {"xet-read-token": hub.access[repo][0], "v2/reconstructions": XET_TOKEN, "xorbs": None}[verb]
        if self.headers.get("Authorization") != (wanted and f"Bearer {wanted}"):
            return self.reply(401, {})
        if verb == "xet-read-token":
            return self.reply(200, {"accessToken": XET_TOKEN, "exp": 2**32, "casUrl": hub.cdn.url})
        if verb == "xorbs":
            offset = int(parse_qs(urlsplit(self.path).query)["offset"][0])
            return self.send_xorb(file, offset)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        if first >= size:
            return self.reply(416, {})
        terms, xorbs, chunks = [], {}, {"start": 0, "end": 1}
        for offset in range(first - first % CHUNK_BYTES, min(size, last + 1), CHUNK_BYTES):
            name, length = f"{offset + 1:064x}", min(CHUNK_BYTES, size - offset)
            url = f"{hub.cdn.url}/xorbs/{file.etag}?offset={offset}&Signature=signed"
            terms.append({"hash": name, "unpacked_length": length, "range": chunks})
            xorbs[name] = [
                {"url": url, "ranges": [{"chunks": chunks, "bytes": {"start": 0, "end": length + 7}}]}
            ]
        return self.reply(
            200, {"offset_into_first_range": first % CHUNK_BYTES, "terms": terms, "xorbs": xorbs}
        )

    def send_xorb(self, file, offset):
        hub, chunk = self.server.hub, bytearray(file.content[offset : offset + CHUNK_BYTES])
        fault = hub.take_fault(self.url_path, True, at_cdn=None)
        if fault.stall_after is not None:
            hub.healed.wait()
        chunk[-1] ^= fault.flip_bit
        with hub.lock:
            hub.sent[file.listing["path"]] += len(chunk)
        # The version and the packed length, then the kind of compression and the unpacked length.
        header = (b"\0" + len(chunk).to_bytes(3, "little")) * 2
        self.begin(206, len(header + chunk), {})
        self.wfile.write(header + chunk)

    def as_modelscope(self, route, query):
        hub, repo = self.server, route["repo"]
        token, _ = hub.access.get(repo, (None, False))
        if token and f"m_session_id={token}" not in self.headers.get("Cookie", ""):
            return self.reply(401, {"Code": 401, "Message": "Unauthorized", "Success": False})
        revision = query.get("Revision") or query["Ref"]
        commit = hub.refs.get((repo, revision), revision)
        files = hub.commits.get((repo, commit), {})
        if files and route["verb"] == "commits" and hub.lists_commits:
            return self.reply(200, {"Code": 200, "Data": {"Commit": [{"Id": commit}]}, "Success": True})
        if files and route["verb"] == "repo/files":
            listed = [
                {
                    "Path": path,
                    "Type": "blob",
                    "Size": len(file.content),
                    "Sha256": hashlib.sha256(file.content).hexdigest(),
                }
                for path, file in files.items()
            ]
            return self.reply(200, {"Code": 200, "Data": {"Files": listed}, "Success": True})
        if file := files.get(query.get("FilePath")):
            return self.offer_file(repo, commit, file)
        return self.reply(404, {"Code": 404, "Message": "Not found", "Success": False})

    def send_page(self, files, url):
        start = int(parse_qs(url.query).get("cursor", ["0"])[0])
        end = start + self.server.page_size
        link = {"Link": f'<{self.server.url}{url.path}?recursive=true&cursor={end}>; rel="next"'}
        self.reply(
            200, [file.listing for file in files.values()][start:end], link if end < len(files) else None
        )

    def send_file(self, file, commit):
        hub, size = self.server.hub, len(file.content)
        fault = hub.take_fault(self.url_path, self.method == "GET", at_cdn=None)
        start, end = 0, size
        headers = {"ETag": f'"{file.etag}"', "X-Repo-Commit": commit, "Accept-Ranges": "bytes"}
        asked = self.headers.get("Range", "") if hub.resumes else ""
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", asked):
            start, end = int(wanted[1]), min(size, int(wanted[2] or size) + 1)
            if start >= size:
                return self.reply(416, {}, {"Content-Range": f"bytes */{size}"})
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        self.begin(206 if wanted else 200, end - start, headers)
        if self.command == "HEAD":
            return None
        content = memoryview(file.content)[start:end]
        if self.method == "PROBE":
            return self.wfile.write(content)
        if fault.flip_bit:
            content = bytearray(content)
            content[-1] ^= 1
        cut = fault.die_after if fault.stall_after is None else fault.stall_after
        content, healed = content[:cut], hub.healed
        self.close_connection |= cut is not None
        began = time.monotonic()
        with contextlib.suppress(ConnectionError):
            for offset in range(0, len(content), CHUNK_BYTES):
                if (early := began + offset / hub.connection_bytes_per_second - time.monotonic()) > 0:
                    time.sleep(early)
                chunk = content[offset : offset + CHUNK_BYTES]
                with hub.lock:
                    hub.sent[file.listing["path"]] += len(chunk)
                self.wfile.write(chunk)
        return healed.wait() if fault.stall_after is not None else None

    def refuse(self, status, code, message):
        self.reply(status, {"error": message}, {"X-Error-Code": code, "X-Error-Message": message})

    def reply(self, status, document, headers=None):
        body = json.dumps(document).encode()
        self.begin(status, len(body), {"Content-Type": "application/json", **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def begin(self, status, length, headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
