#!/bin/sh
set -eu
perl - <<'END'
use strict;
use Digest::SHA "sha1_hex";
use File::Temp "tempfile";
my ($file, $name) = tempfile(UNLINK => 1);
flock $file, 2 or die $!;
syswrite $file, "text";
open(my $child, "-|") || exec "cat", $name;
print sha1_hex(<$child>), "\n";
END
