#!/bin/sh
# Holds the operator's network namespace until standard input closes, which it does however the tests end.
# Then ends every process of the lab, and removes its cgroup and its folder.
cgroup=$1 folder=$2

ip -batch - <<END && echo ready
link set lo up
link add lab type bridge
address add $3/24 dev lab
address add $4/64 dev lab nodad
link set lab address 02:77:00:00:00:01 up
END
exec >/dev/null
read -r _

# Again and again, since a process that was just being started can join the cgroup after a kill.
while echo 1 >"$cgroup/cgroup.kill" && sleep 0.02 && grep -q 'populated 1' "$cgroup/cgroup.events"; do :; done
find "$cgroup" -depth -type d -exec rmdir {} +
rm -rf --one-file-system "$folder"
