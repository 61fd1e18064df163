#!/bin/sh
set -eu
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
    -keyout key.pem -out cert.pem 2>openssl.log
python - <<'END'
import socket, ssl, subprocess
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
with context.wrap_socket(socket.create_server(("127.0.0.1", 8443)), server_side=True) as server:
    curl = subprocess.Popen(["curl", "-sS", "--cacert", "cert.pem", "https://localhost:8443/"])
    connection, _ = server.accept()
    connection.recv(4096)
    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nsecret\n")
    raise SystemExit(curl.wait())
END
