#!/bin/sh
# register.sh FILE VALUE: stores a value, and prints the one that it replaces.
set -e
cat "$1"
printf %s "$2" >"$1.tmp"
mv "$1.tmp" "$1"
