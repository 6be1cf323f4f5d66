#!/bin/sh
# Invents the three hospitals' records, once.
set -eu
[ -e /data/sites ] || fedward synth /data/sites --sites 3 --patients 600
