import getpass
import os
import platform
import socket
import uuid
from pathlib import Path

import psutil

print(platform.platform(), os.cpu_count(), uuid.uuid1().version, bool(getpass.getuser()))
print(socket.gethostbyname("localhost"), bool(socket.getfqdn()), os.access(Path.home(), os.W_OK))
print(
    psutil.virtual_memory().total, "lo" in psutil.net_if_addrs(), psutil.net_if_stats()["lo"].isup
)
facts = psutil.Process().as_dict(ad_value="refused")
print(facts["name"], facts["cwd"], facts["ionice"], [k for k in facts if facts[k] == "refused"])
