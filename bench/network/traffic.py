"""Both ends of the measured connections. The client times itself, so that no figure includes a program's start.

    traffic.py serve ADDRESS PORT
    traffic.py echo HOST PORT COUNT             prints each connection's milliseconds, from look-up to echo
    traffic.py down|up HOST PORT MEGABYTES      prints the megabytes a second
"""
import base64, os, socket, sys, threading, time
from urllib.parse import unquote, urlsplit

MEGABYTE = 1_000_000
PROXY = os.environ.get("HTTPS_PROXY") and urlsplit(os.environ["HTTPS_PROXY"])
"".encode("idna")  # Otherwise the first look-up would load this codec.


def connect(host, port):
    if not PROXY:
        return socket.create_connection((host, port))
    link = socket.create_connection((PROXY.hostname, PROXY.port))
    login = base64.b64encode(unquote(f"{PROXY.username}:{PROXY.password}").encode()).decode()
    link.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\nProxy-Authorization: Basic {login}\r\n\r\n".encode())
    reply = link.recv(4096)
    assert b" 200 " in reply and reply.endswith(b"\r\n\r\n"), reply
    return link


def send(link, megabytes):
    block = bytes(MEGABYTE)
    for _ in range(megabytes):
        link.sendall(block)


def receive(link, megabytes):
    block, left = bytearray(MEGABYTE), megabytes * MEGABYTE
    while left > 0:
        count = link.recv_into(block)
        assert count > 0, "the connection ended early"
        left -= count


def answer(link):
    with link:
        try:
            direction, megabytes = link.recv(64).split()
            link.sendall(b"!")
            (send if direction == b"down" else receive)(link, int(megabytes))
            if direction == b"up":
                link.sendall(b"!")
            link.recv(1)  # The peer can drop the last bytes if the server closes first.
        except ConnectionError:
            pass  # A download that runs in the background is interrupted.


def serve(address, port):
    server = socket.create_server((address, port))
    print("ready", flush=True)
    while True:
        threading.Thread(target=answer, args=(server.accept()[0],), daemon=True).start()


def echo(host, port):
    start = time.perf_counter()
    with connect(host, port) as link:
        link.sendall(b"ping\n")
        assert link.recv(64) == b"ping\n"
        return (time.perf_counter() - start) * 1000


def transfer(direction, host, port, megabytes):
    with connect(host, port) as link:
        link.sendall(f"{direction} {megabytes}\n".encode())
        assert link.recv(1) == b"!"
        print("started", flush=True)
        start = time.perf_counter()
        (receive if direction == "down" else send)(link, megabytes)
        assert direction == "down" or link.recv(1) == b"!"
        return megabytes / (time.perf_counter() - start)


mode, host, port, *amount = sys.argv[1:]
if mode == "serve":
    serve(host, int(port))
elif mode == "echo":
    print(*[f"{echo(host, int(port)):.3f}" for _ in range(int(amount[0]))])
else:
    print(transfer(mode, host, int(port), int(amount[0])))
