import mimetypes
import socket
import zoneinfo

print(socket.getprotobyname("tcp"), socket.getservbyname("https"), socket.getservbyport(22))
print(socket.getaddrinfo("localhost", "http", socket.AF_INET, socket.SOCK_STREAM)[0][4])
print(mimetypes.guess_type("a.deb"), zoneinfo.ZoneInfo("Europe/Paris"))
