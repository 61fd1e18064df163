#!/bin/sh
set -eu
cat >pom.xml <<'END'
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>example</groupId>
  <artifactId>app</artifactId>
  <version>1</version>
</project>
END
MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn --offline --batch-mode validate 2>&1 | grep -o 'BUILD.*'
