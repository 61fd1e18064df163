import socket

print("interfaces:", *(name for _, name in socket.if_nameindex()))
