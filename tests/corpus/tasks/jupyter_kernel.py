import os

from jupyter_client.manager import run_kernel


def main():
    with run_kernel(startup_timeout=600) as client:
        reply = client.execute_interactive("print(6 * 7)", timeout=600)
        print(client.transport, client.ip, reply["content"]["status"])


os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
main()
