#!/bin/sh
# Makes this machine a node of a Ray cluster until the script is stopped: token on, statistics off, no dashboard.
#
#   node.sh head THIS_IP [OPTIONS]         the first machine
#   node.sh HEAD_IP THIS_IP [OPTIONS]      every other one, once it has the head's ~/.ray/auth_token
#
# OPTIONS go to `ray start`, such as --num-cpus 16.
set -eu
[ $# -ge 2 ] || { echo "usage: $0 head|HEAD_IP THIS_IP [OPTIONS]" >&2; exit 2; }
head=$1 this=$2
shift 2
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

if [ "$head" = head ]; then
    ray get-auth-token --generate >/dev/null
    set -- --head --port 6379 --include-dashboard false "$@"
else
    set -- --address "$head:6379" "$@"
fi
exec ray start --block --disable-usage-stats --node-ip-address "$this" "$@"
