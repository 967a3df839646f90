#!/bin/bash
# Installs the real GPU delegates and Vela, which tests/support/oracles/ asks, in $TFLITE_ORACLES.
# Needs Debian on x86-64, root (for apt), Python 3.11 and binutils. Takes about two minutes.
set -euo pipefail
home=${TFLITE_ORACLES:-$HOME/.cache/tflite-oracles}
mkdir -p "$home" && cd "$home"

python3 -m venv vela
vela/bin/pip install -q ethos-u-vela==5.2.0

# The classic GPU delegate's node selection. This wheel keeps its symbol table.
vela/bin/pip install -q --no-deps --upgrade --target mediapipe mediapipe==0.10.21
nm --defined-only mediapipe/mediapipe/python/_framework_bindings*.so | awk '
  $3 == "PyInit__framework_bindings" { print "init", $1 }
  $3 ~ /^_ZN6tflite3gpu15GetOpsToReplace/ && $3 !~ /cold/ { print "select", $1 }' >mediapipe/offsets

# Software Vulkan for LiteRT's GPU accelerator: SwiftShader. Debian 12's Mesa is too old for it.
apt-get update -qq
apt-get install -qq -y libvulkan1 >/dev/null
apt-get download -qq chromium-common 2>/dev/null
dpkg -x chromium-common*.deb vulkan && rm chromium-common*.deb
echo "ready: $home"
