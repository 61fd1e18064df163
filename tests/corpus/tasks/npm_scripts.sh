#!/bin/sh
set -eu
export npm_config_offline=true npm_config_update_notifier=false
mkdir tool
echo '{"name": "tool", "version": "1.0.0", "bin": "cli.js"}' >tool/package.json
printf '#!/usr/bin/env node\nconsole.log("tool ran")\n' >tool/cli.js
echo '{"name": "app", "scripts": {"pretest": "echo first", "test": "tool"}}' >package.json
npm install --install-links --no-audit --no-fund ./tool >install.log
npm test
