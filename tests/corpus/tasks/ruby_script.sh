#!/bin/sh
set -eu
ruby -ropenssl -rsocket -rtempfile -e '
puts OpenSSL::Digest.hexdigest("SHA256", "a"), Socket.getservbyname("smtp")
Tempfile.create { |file| file.puts Process.wait2(fork { exit 3 })[1].exitstatus; file.rewind; puts file.read }
'
