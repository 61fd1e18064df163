#!/bin/sh
set -eu
mkdir -p package/DEBIAN package/usr/bin
printf 'Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: demo\n' \
    >package/DEBIAN/control
cp /bin/true package/usr/bin/demo
dpkg-deb --root-owner-group --build package demo.deb
dpkg-deb --extract demo.deb unpacked
unpacked/usr/bin/demo
dpkg-query --show make
