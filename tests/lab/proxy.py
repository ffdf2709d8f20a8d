"""A site's way out: a private authority, and an HTTP proxy that wants a password."""

import base64
import contextlib
import select
import socket
import ssl
import subprocess
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import quote, urlsplit

PASSWORD = "pr0xy/s3cret"


def private_authority(folder, *addresses):
    """Writes ca.pem there, and returns the TLS context of a server whose certificate it has signed."""

    def make(name, options):
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} {options}"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(["openssl", *request.split(), *files], cwd=folder, check=True, capture_output=True)

    names = ",".join(f"IP:{address}" for address in addresses)
    make("ca", "-addext keyUsage=keyCertSign")
    leaf = f"-addext subjectAltName={names} -addext basicConstraints=CA:FALSE"
    make("server", f"-CA ca.pem -CAkey ca.key {leaf}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return context


class Proxy(ThreadingTCPServer):
    """Speaks HTTP and SOCKS 5, and leads only to the servers in `allowed`, each as ADDRESS:PORT."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, allowed, address="127.0.0.1", password=PASSWORD):
        super().__init__((address, 0), Handler)
        self.allowed, self.asked = set(allowed), []
        self.address = f"{address}:{self.server_address[1]}"
        self.url = (
            f"http://ops:{quote(password, safe='')}@{self.address}" if password else f"http://{self.address}"
        )
        self.login = password and base64.b64encode(f"ops:{password}".encode())
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with contextlib.suppress(OSError):
            first = self.rfile.read(1)
            if first == b"\5":
                self.as_socks()
            elif first:
                self.as_http(first + self.rfile.readline())

    def as_socks(self):
        self.rfile.read(self.rfile.read(1)[0])
        self.wfile.write(b"\5\0")
        request = self.rfile.read(10)  # for an IPv4 address
        target = f"{socket.inet_ntoa(request[4:8])}:{int.from_bytes(request[8:])}"
        self.relay(target, to_client=b"\5\0\0\1" + bytes(6))

    def as_http(self, line):
        method, target, version = line.decode().split()
        headers = b"".join(iter(lambda: self.rfile.readline().replace(b"\r\n", b"\n") or b"\n", b"\n"))
        if self.server.login and self.server.login not in headers:
            self.refuse("407 Proxy Authentication Required")
        elif method == "CONNECT":
            self.relay(target, to_client=b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            url = urlsplit(target)
            request = (
                f"{method} {url.path}?{url.query} {version}\nConnection: close\n".encode() + headers + b"\n"
            )
            self.relay(url.netloc, to_server=request.replace(b"\n", b"\r\n"))

    def refuse(self, status):
        self.wfile.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())

    def relay(self, target, to_client=b"", to_server=b""):
        self.server.asked.append(target)
        if target not in self.server.allowed:
            return self.refuse("403 Forbidden")
        address, _, port = target.partition(":")
        with socket.create_connection((address, int(port or 80))) as server:
            self.wfile.write(to_client)
            server.sendall(to_server)
            other = {server: self.connection, self.connection: server}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return None
                    other[end].sendall(data)
