#!/usr/bin/env node
require('@warpline/cli').main(process.argv.slice(2));
