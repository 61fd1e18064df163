. /root/.venv/bin/activate
PATH=$HOME/.local/bin:$PATH
