#!/usr/bin/env bash
# Runs the NUMA tests that ask the kernel, in a QEMU guest with several nodes:
#   boot.sh two-nodes|uneven KERNEL TEST_PROGRAM...
# It needs qemu-system-x86_64, cpio and a static busybox. `bash .ci/run numa` calls it.
set -euo pipefail
machine=$1 kernel=$2
shift 2

# For each node: its CPUs, and its memory in MiB. Then what the scheduler must make of it, as
# NODE[CPUS]Some((PARTICIPANTS, MEMORY_NODE)).
case $machine in
two-nodes)
    nodes=(0-1:512 2-3:512)
    expected='0[0, 1]Some((2, 0)) 1[2, 3]Some((2, 1))'
    ;;
uneven)
    nodes=(0:0 1:384 2:384 3:0 :256)
    expected='0[0]Some((1, 1)) 1[1]Some((1, 1)) 2[2]Some((1, 2)) 3[3]Some((1, 2)) 4[]None'
    ;;
*) echo "there is no machine \"$machine\"" >&2 && exit 2 ;;
esac

layout=(-m 1G -smp 4,sockets=4)
for node in "${!nodes[@]}"; do
    cpus=${nodes[node]%:*} memory=${nodes[node]#*:}
    ((memory == 0)) || layout+=(-object "memory-backend-ram,id=m$node,size=${memory}M")
    layout+=(-numa "node,nodeid=$node${cpus:+,cpus=$cpus}$( ((memory == 0)) || echo ",memdev=m$node")")
    # The nodes stand in a row, with wider and wider gaps, so each has one nearest neighbour.
    for ((other = 0; other < node; other++)); do
        layout+=(-numa "dist,src=$other,dst=$node,val=$((20 + node * node - other * other))")
    done
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/root/{bin,dev,proc,sys,tests,tmp}
cp "$(command -v busybox)" "$work/root/bin"
cp "$@" "$work/root/tests"
ldd "$@" | grep -v ':$' | grep -o '/[^ ]*' | sort -u | xargs cp --parents -Lt "$work/root"
cat >"$work/root/init" <<INIT
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
export PATH=/bin EPOCHAL_GUEST_NODES='$expected'
failures=0
for program in /tests/*; do
    \$program --nocapture --test-threads 1 --color never kernel restricted:: || failures=1
done
echo "guest failures: \$failures"
poweroff -f
INIT
chmod +x "$work/root/init"
(cd "$work/root" && find . | cpio --quiet -o -H newc >../initrd)

# The kernel's own balancing would hide pages and move them.
timeout 300 qemu-system-x86_64 -accel tcg -cpu max "${layout[@]}" ${QEMU_DATA:+-L "$QEMU_DATA/qemu" -L "$QEMU_DATA/seabios"} \
    -nic none -vga none -display none -serial stdio -no-reboot \
    -kernel "$kernel" -initrd "$work/initrd" -append 'console=ttyS0 quiet panic=-1 numa_balancing=disable' </dev/null |
    tee "$work/log"
if ! grep -q 'guest failures: 0' "$work/log" || grep -qE 'skipped|running 0 tests' "$work/log"; then
    echo "in the guest \"$machine\", a test failed or did not run" >&2
    exit 1
fi
