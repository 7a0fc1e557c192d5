#!/bin/sh
# Installs what the image holds into the given folder. Run it from the project's root.
set -eu
home=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python -m pip install --quiet --constraint pins.txt --target "$scratch/uv" uv
python -m venv --without-pip "$home/venv"
"$scratch/uv/bin/uv" pip install --quiet --no-cache --python "$home/venv" \
    --constraints pins.txt --excludes deploy/image/left-out.txt .
install -D deploy/image/stream-detector "$home/bin/stream-detector"

cd "$home"/venv/lib/python3.*/site-packages
find . -type d -name tests -prune -exec rm -r {} +
# Only where there is most to gain: strip can break a library that was patched for its wheel.
find llvmlite _polars_runtime_* zstandard -name '*.so' -exec strip --strip-unneeded {} +
python -m compileall -q -j 0 .

# Run each kind of feed once. That compiles its kernels, and shows that nothing needed was left out.
cd "$scratch"
seq 20000 | awk 'BEGIN { print "a,b,c" } { print rand() "," rand() "," ($1 % 999 ? rand() : 9) }' > table.csv
seq 20000 | awk '{
    printf "{\"ts\":%d,\"uid\":\"C%d\",\"id.orig_h\":\"10.0.0.%d\",\"id.orig_p\":%d,", 1e9 + $1, $1, $1 % 50, 1024 + $1
    printf "\"id.resp_h\":\"10.0.1.1\",\"id.resp_p\":443,\"proto\":\"tcp\",\"conn_state\":\"SF\","
    printf "\"duration\":%f}\n", ($1 % 999 ? rand() : 9999)
}' > conn.log
mkdir "$home/kernels"
export XDG_CACHE_HOME="$scratch"
for job in demo "detect table.csv" "detect conn.log"; do
    "$home/bin/stream-detector" $job > /dev/null
done
# Only workers on Kafka use this kernel. Python runs it under the command's settings.
sed 's|bin/stream-detector"|bin/python"|' "$home/bin/stream-detector" > "$home/bin/python"
sh "$home/bin/python" -c "from stream_detector.bus import plain_batches; plain_batches.precompile()"
rm "$home/bin/python"
cp -R kernels "$home"
chmod -R a+rX "$home"
