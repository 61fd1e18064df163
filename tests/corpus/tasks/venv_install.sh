#!/bin/sh
set -eu
mkdir -p wheel/greet-1.dist-info
cd wheel
echo 'def main(): print("greetings")' >greet.py
printf 'Metadata-Version: 2.1\nName: greet\nVersion: 1\n' >greet-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >greet-1.dist-info/WHEEL
printf '[console_scripts]\ngreet = greet:main\n' >greet-1.dist-info/entry_points.txt
touch greet-1.dist-info/RECORD
zip -qr ../greet-1-py3-none-any.whl .
cd ..
python -m venv env
env/bin/pip install --no-index greet-1-py3-none-any.whl
env/bin/greet
