#!/bin/sh
set -eu
cat >main.cc <<'END'
#include <cstdio>
#include <thread>
int main() {
    std::thread([] {
        try { throw 42; } catch (int caught) { std::printf("%d\n", caught); }
    }).join();
}
END
g++ -pthread main.cc
./a.out
