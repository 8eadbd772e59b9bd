#!/bin/bash
# job.sh TICKET [healthy]. $CROWD THREADS SECONDS computes.
healthy=${2-}

case $1 in
pipeline)
    if [ "$healthy" ]; then
        head -c 30M /dev/urandom >data
        gzip -1 <data | gzip -1 >/dev/null
    else
        head -c 45M /dev/urandom | gzip -9 | cksum
    fi
    ;;
storm)
    [ "$healthy" ] && exec "$CROWD" 1 0.7
    while ((SECONDS < 3)); do
        basename /a/b >/dev/null
    done
    ;;
phases)
    [ "$healthy" ] || timeout 1.6 sha256sum /dev/zero
    "$CROWD" 2 0.7
    ;;
poll)
    "$CROWD" 1 0.6
    [ "$healthy" ] && touch finished
    until [ -e finished ]; do
        sleep 0.5
    done
    ;;
esac
