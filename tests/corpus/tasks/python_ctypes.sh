#!/bin/sh
set -eu
echo 'int twice(int n) { return 2 * n; }' | gcc -shared -fPIC -xc -o /tmp/twice.so -
python - <<'END'
import ctypes, ctypes.util
print(ctypes.CDLL("/tmp/twice.so").twice(21), ctypes.util.find_library("m"))
print(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda n: n + 1)(1))
END
